// Between the file's layout and panels.
#include "backends/cpu/kernels/panel.h"
#include "quant/codec.h"

namespace quern::cpu {
namespace {

// Transposes 16 bytes from each of as many rows as that makes fields.
template <class Field>
QUERN_INLINE void transpose_square(const uint8_t* source, int64_t row_bytes, uint8_t* target) {
  constexpr int size = 16 / sizeof(Field);
  using Row = Vector<Field, size>;
  const auto interleave = []<int From, int... I>(Row a, Row b, std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, (From + I / 2 + I % 2 * size)...);
  };
  Row rows[size];
  QUERN_UNROLL
  for (int row = 0; row < size; ++row) rows[row] = load_unaligned<Row>(source + row * row_bytes);
  QUERN_UNROLL
  for (int round = 1; round < size; round *= 2) {
    Row before[size];
    QUERN_UNROLL
    for (int row = 0; row < size; ++row) before[row] = rows[row];
    constexpr auto indices = std::make_integer_sequence<int, size>();
    QUERN_UNROLL
    for (int row = 0; row < size / 2; ++row) {
      rows[2 * row] = interleave.template operator()<0>(before[row], before[row + size / 2], indices);
      rows[2 * row + 1] =
          interleave.template operator()<size / 2>(before[row], before[row + size / 2], indices);
    }
  }
  QUERN_UNROLL
  for (int field = 0; field < size; ++field) {
    store_unaligned(target + field * panel_rows * sizeof(Field), rows[field]);
  }
}

// Transposes `bytes` of each of a panel's rows.
template <class Field>
QUERN_INLINE void transpose(const uint8_t* source, int64_t row_bytes, int64_t bytes, uint8_t* target) {
  int64_t offset = 0;
  for (; offset + 16 <= bytes; offset += 16) {
    for (int row = 0; row < panel_rows; row += 16 / sizeof(Field)) {
      transpose_square<Field>(source + row * row_bytes + offset, row_bytes,
                              target + offset * panel_rows + row * sizeof(Field));
    }
  }
  for (; offset < bytes; offset += sizeof(Field)) {
    for (int row = 0; row < panel_rows; ++row) {
      std::memcpy(target + offset * panel_rows + row * sizeof(Field), source + row * row_bytes + offset,
                  sizeof(Field));
    }
  }
}

// Packs a block's fields from `Offset` on, each run of one size together.
template <const Format& F, int Offset = 0>
QUERN_INLINE void pack_block(const uint8_t* source, int64_t row_bytes, uint8_t* target) {
  constexpr int size = field_bytes(F, Offset);
  constexpr int end = [] {
    int offset = Offset;
    while (offset < F.block_bytes && field_bytes(F, offset) == size) offset += size;
    return offset;
  }();
  using Field = std::conditional_t<size == 1, uint8_t, std::conditional_t<size == 2, uint16_t, uint32_t>>;
  transpose<Field>(source + Offset, row_bytes, end - Offset, target + Offset * panel_rows);
  if constexpr (end < F.block_bytes) pack_block<F, end>(source, row_bytes, target);
}

template <const Format& F>
void pack_panel(const uint8_t* rows, int64_t row_bytes, uint8_t* panel) {
  // Reading a piece of every row defeats the hardware's prefetcher, so the next panel is fetched in order.
  constexpr int64_t piece_bytes = F.quantised() ? F.block_bytes : cache_line;
  for (int64_t offset = 0; offset < row_bytes; offset += piece_bytes) {
    for (int64_t line = 0; line < piece_bytes * panel_rows; line += cache_line) {
      prefetch(rows, (row_bytes + offset) * panel_rows + line);
    }
    if constexpr (F.quantised()) {
      pack_block<F>(rows + offset, row_bytes, panel + offset * panel_rows);
    } else {
      transpose<std::conditional_t<F.block_bytes == 2, uint16_t, uint32_t>>(
          rows + offset, row_bytes, std::min(piece_bytes, row_bytes - offset), panel + offset * panel_rows);
    }
  }
}

// Calls move(offset in the row, offset in the strips, bytes) for each of a row's fields.
void for_each_field(const Format& format, int64_t row_bytes, int64_t row, auto move) {
  const int64_t panel = (row - row % panel_rows) * row_bytes;
  quern::for_each_field(
      format, row_bytes, panel_rows, static_cast<int>(row % panel_rows),
      [&](int64_t in_row, int64_t in_panel, int size) { move(in_row, panel + in_panel, size); });
}

}  // namespace

void pack(const Format& format, int64_t columns, const uint8_t* rows, int64_t row_count, uint8_t* strips) {
  const auto pack_whole_panel = for_format(format, []<const Format & F>() { return &pack_panel<F>; });
  const int64_t row_bytes = format.bytes_for(columns);
  int64_t row = 0;
  for (; row + panel_rows <= row_count; row += panel_rows) {
    pack_whole_panel(rows + row * row_bytes, row_bytes, strips + row * row_bytes);
  }
  std::memset(strips + row * row_bytes, 0, (round_up(row_count, strip_rows) - row) * row_bytes);
  for (; row < row_count; ++row) {
    for_each_field(format, row_bytes, row, [&](int64_t in_row, int64_t in_strips, int size) {
      copy_field(strips + in_strips, rows + row * row_bytes + in_row, size);
    });
  }
}

void decode_row(const Matrix& matrix, int64_t row, float* values, uint8_t* workspace) {
  if (matrix.packed) {
    for_each_field(*matrix.format, matrix.row_bytes(), row, [&](int64_t in_row, int64_t in_strips, int size) {
      copy_field(workspace + in_row, matrix.data + in_strips, size);
    });
  }
  const uint8_t* bytes = matrix.packed ? workspace : matrix.data + row * matrix.row_bytes();
  decode(*matrix.format, {bytes, static_cast<size_t>(matrix.row_bytes())},
         {values, static_cast<size_t>(matrix.columns)});
}

}  // namespace quern::cpu
