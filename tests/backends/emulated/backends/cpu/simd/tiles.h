// A model of AMX's instructions for bytes. It traps where the processor would fault, and reads and writes the
// same memory.
#pragma once

#include <cstdint>
#include <cstring>

namespace quern::emulated {

struct TileRegisters {
  struct {
    uint8_t palette;
    uint8_t start_row;
    uint8_t reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  } shapes;
  uint8_t bytes[8][16][64];
};

// Each thread has its own, as on the processor.
inline thread_local TileRegisters tiles;

inline void fault_unless(bool is_allowed) {
  if (!is_allowed) __builtin_trap();
}

inline int rows_of(int tile) {
  fault_unless(tiles.shapes.palette == 1 && tile < 8 && tiles.shapes.rows[tile] > 0);
  return tiles.shapes.rows[tile];
}

inline int words_of(int tile) {
  fault_unless(tiles.shapes.row_bytes[tile] % 4 == 0);
  return tiles.shapes.row_bytes[tile] / 4;
}

template <class ByteOfB>
[[gnu::noinline]] void add_product(int sums, int a, int b) {
  fault_unless(sums != a && sums != b && a != b && rows_of(sums) == rows_of(a) && words_of(a) == rows_of(b) &&
               words_of(sums) == words_of(b));
  TileRegisters& own = tiles;
  const int depth = own.shapes.row_bytes[a];
  const int columns = words_of(sums);
  for (int row = 0; row < rows_of(sums); ++row) {
    int32_t totals[16];
    std::memcpy(totals, own.bytes[sums][row], sizeof totals);
    for (int k = 0; k < depth; ++k) {
      const auto factor = static_cast<int8_t>(own.bytes[a][row][k]);
      for (int column = 0; column < columns; ++column)
        totals[column] += factor * static_cast<ByteOfB>(own.bytes[b][k / 4][4 * column + k % 4]);
    }
    std::memcpy(own.bytes[sums][row], totals, sizeof totals);
  }
}

}  // namespace quern::emulated

namespace quern::cpu {

inline void tile_release() { emulated::tiles = {}; }

inline void tile_configure(const void* source) {
  tile_release();
  auto& shapes = emulated::tiles.shapes;
  std::memcpy(&shapes, source, sizeof shapes);
  emulated::fault_unless(shapes.palette <= 1);
  for (const uint8_t byte : shapes.reserved) emulated::fault_unless(byte == 0);
  for (int tile = 0; tile < 16; ++tile) {
    emulated::fault_unless(shapes.rows[tile] <= (tile < 8 ? 16 : 0) && shapes.row_bytes[tile] <= 64 &&
                           (shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0));
  }
}

template <int Tile>
[[gnu::noinline]] void tile_zero() {
  emulated::rows_of(Tile);
  std::memset(emulated::tiles.bytes[Tile], 0, sizeof emulated::tiles.bytes[Tile]);
}

template <int Tile>
[[gnu::noinline]] void tile_load(const void* rows, int64_t stride) {
  tile_zero<Tile>();
  for (int row = 0; row < emulated::rows_of(Tile); ++row) {
    std::memcpy(emulated::tiles.bytes[Tile][row], static_cast<const uint8_t*>(rows) + row * stride,
                sizeof(int32_t) * emulated::words_of(Tile));
  }
}

template <int Tile>
[[gnu::noinline]] void tile_store(void* rows, int64_t stride) {
  for (int row = 0; row < emulated::rows_of(Tile); ++row) {
    std::memcpy(static_cast<uint8_t*>(rows) + row * stride, emulated::tiles.bytes[Tile][row],
                sizeof(int32_t) * emulated::words_of(Tile));
  }
}

template <int Sums, int A, int B, bool IsBSigned>
void tile_dot() {
  IsBSigned ? emulated::add_product<int8_t>(Sums, A, B) : emulated::add_product<uint8_t>(Sums, A, B);
}

}  // namespace quern::cpu
