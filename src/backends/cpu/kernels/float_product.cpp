#include "backends/cpu/kernels/float_product.h"

namespace quern::cpu {
namespace {

template <const Format& F, int Tokens, int Vectors, bool Streams>
[[gnu::noinline]] void times_tile(const uint8_t* panel, const FloatRows& x, int64_t first_row, F32* totals,
                                  SlowFetch& __restrict fetch) {
  constexpr int column_bytes = F.block_bytes * panel_rows;
  F32 sums[Tokens][Vectors] = {};
  for (int64_t piece = 0; piece < x.pieces; ++piece) {
    const float* rows[Tokens];
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token)
      rows[token] = x.starts[piece * float_tile + first_row + token];
    for (int64_t column = 0; column < x.length;) {
      if constexpr (!Streams) fetch.step();
      for (const int64_t end = std::min(column + float_fetch_columns, x.length); column < end; ++column) {
        QUERN_UNROLL
        for (int line = 0; line < column_bytes; line += cache_line) {
          if constexpr (Streams) stream<F>(panel, line);
          if constexpr (!Streams) prefetch(panel, line + 1024);
        }
        F32 weights[Vectors];
        QUERN_UNROLL
        for (int side = 0; side < Vectors; ++side) weights[side] = packed_floats<F>(panel, 0, side);
        panel += column_bytes;
        QUERN_UNROLL
        for (int token = 0; token < Tokens; ++token) {
          const F32 input = splat(rows[token][column]);
          QUERN_UNROLL
          for (int side = 0; side < Vectors; ++side)
            sums[token][side] = fma(weights[side], input, sums[token][side]);
        }
      }
    }
  }
  QUERN_UNROLL
  for (int token = 0; token < Tokens; ++token) {
    totals[token * Floats::count] = sums[token][0];
    totals[token * Floats::count + 1] = Vectors == 2 ? sums[token][Vectors - 1] : F32{};
  }
}

template <const Format& F>
void times_strip(const uint8_t* strip, int64_t outputs, const FloatRows& x, Floats* totals, SlowFetch& fetch,
                 bool streams) {
  for (int index = 0; index < panels_per_strip; ++index) {
    const uint8_t* panel = strip + index * panel_rows * F.block_bytes * x.pieces * x.length;
    F32* sums = &(*totals)[index * panel_vectors];
    const int64_t left = outputs - index * panel_rows;
    if (left <= 0) {
      for (int64_t row = 0; row < x.rows; ++row)
        std::fill_n(sums + row * Floats::count, panel_vectors, F32{});
    } else if (streams) {
      times_tile<F, 1, 2, true>(panel, x, 0, sums, fetch);
    } else if (left <= lanes && x.rows == float_tile) {
      times_tile<F, float_tile, 1, false>(panel, x, 0, sums, fetch);
    } else {
      for_each_tile<float_tile>({0, x.rows}, [&]<int Tokens>(int64_t row) {
        times_tile<F, Tokens, 2, false>(panel, x, row, sums + row * Floats::count, fetch);
      });
    }
  }
}

}  // namespace

void multiply_floats(const Format& format, const uint8_t* strip, int64_t outputs, const FloatRows& x,
                     Floats* totals, SlowFetch& fetch, bool streams) {
  const auto kernel = for_format(format, []<const Format & F>() -> decltype(&times_strip<format::f32>) {
    if constexpr (!F.quantised()) return &times_strip<F>;
    return nullptr;
  });
  kernel(strip, outputs, x, totals, fetch, streams);
}

}  // namespace quern::cpu
