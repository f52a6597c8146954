// F32, F16 and BF16 weights times F32 activations. Each sum runs through the columns in order.
#include "backends/cpu/kernels/panel_product.h"

namespace quern::cpu {
namespace {

constexpr int float_tile = accumulator_registers / panel_vectors;
constexpr int64_t piece_columns = 128;
static_assert(piece_columns * panel_rows * sizeof(float) <= unpacked_chunk_bytes);
static_assert(product_group_rows % float_tile == 0);

template <const Format& F, int Tokens, bool Streaming>
[[gnu::noinline]] void times_tile(const uint8_t* panel, int64_t columns, const float* x, int64_t x_stride,
                                  F32* totals) {
  F32 sums[Tokens][panel_vectors];
  load_totals(totals, sums);
  for (int64_t column = 0; column < columns; ++column) {
    constexpr int column_bytes = F.block_bytes * panel_rows;
    for (int line = 0; Streaming && line < column_bytes; line += cache_line) {
      stream<F>(panel, column * column_bytes + line);
    }
    const F32 left = packed_floats<F>(panel, column, 0);
    const F32 right = packed_floats<F>(panel, column, 1);
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      const F32 input = splat(x[token * x_stride + column]);
      sums[token][0] = fma(left, input, sums[token][0]);
      sums[token][1] = fma(right, input, sums[token][1]);
    }
  }
  store_totals(totals, sums);
}

template <const Format& F>
void panel_product(const PanelWork& work) {
  const Activations& x = work.input;
  if (x.rows == 1) return times_tile<F, 1, true>(work.panel, x.columns, x.values, 0, work.totals);

  const int64_t tiles = divide_up(work.rows.end - work.rows.begin, float_tile);
  SlowFetch fetch(work.coming, F.bytes_for(chunk_columns) * panel_rows,
                  tiles * chunk_columns / piece_columns);
  auto* unpacked = reinterpret_cast<F32*>(work.unpacked);
  for (int64_t first = work.columns.begin; first < work.columns.end; first += piece_columns) {
    const int64_t columns = std::min(piece_columns, work.columns.end - first);
    for (int64_t column = 0; column < columns; ++column) {
      unpacked[2 * column] = packed_floats<F>(work.panel, first + column, 0);
      unpacked[2 * column + 1] = packed_floats<F>(work.panel, first + column, 1);
    }
    for_each_tile<float_tile>(work.rows, [&]<int Tokens>(int64_t row) {
      fetch.step();
      times_tile<format::f32, Tokens, false>(work.unpacked, columns, x.values + row * x.columns + first,
                                             x.columns,
                                             work.totals + (row - work.rows.begin) * Floats::count);
    });
  }
}

}  // namespace

PanelProduct float_panel_product(const Format& format) {
  return for_format(format, []<const Format & F>() -> PanelProduct {
    if constexpr (!F.quantised()) return &panel_product<F>;
    return nullptr;
  });
}

}  // namespace quern::cpu
