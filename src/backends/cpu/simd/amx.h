// AVX-512 with VNNI, and AMX's matrix registers for bytes.
#pragma once

#define QUERN_HAS_TILES 1

#include "backends/cpu/simd/avx512.h"

namespace quern::cpu {

inline constexpr int token_tile = 16;  // the rows of a matrix register

// What tile_configure reads.
struct alignas(64) TileShapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};

  constexpr void set(int tile, int row_count, int bytes) {
    rows[tile] = static_cast<uint8_t>(row_count);
    row_bytes[tile] = static_cast<uint16_t>(bytes);
  }
};

}  // namespace quern::cpu
