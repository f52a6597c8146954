#include "backends/cpu/kernels/float_product.h"

#include "backends/cpu/kernels/math.h"

namespace quern::cpu {
namespace {

// One vector of columns, from `column`, of the rows from `first_row`.
template <int Tokens>
QUERN_INLINE void put(F32 (&sums)[Tokens], const FloatTarget& target, int64_t first_row, int64_t column) {
  const int64_t left = target.columns - column;
  if (left <= 0) return;
  const int64_t stride = target.stride;
  const int64_t offset = first_row * stride + column / strip_rows * target.strip_stride + column % strip_rows;
  const Epilogue& epilogue = target.epilogue;
  if (epilogue.bias != nullptr) {
    const F32 bias = load_some(epilogue.bias + column, left);
    QUERN_UNROLL
    for (F32& sum : sums) sum += bias;
  }
  apply_cheap(epilogue.activation, sums);
  if (const float* residual = epilogue.residual) {
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token)
      sums[token] += load_some(residual + offset + token * stride, left);
    apply_cheap(epilogue.last_activation, sums);
  }
  float* values = target.values + offset;
  QUERN_UNROLL
  for (int token = 0; token < Tokens; ++token) store_some(values + token * stride, left, sums[token]);
}

template <const Format& F, int Tokens, int Vectors, bool Streams>
[[gnu::noinline]] void times_tile(const uint8_t* panel, const FloatRows& x, int64_t first_row,
                                  const FloatTarget& target, int64_t first_column,
                                  SlowFetch& __restrict fetch) {
  constexpr int column_bytes = F.block_bytes * panel_rows;
  F32 sums[Vectors][Tokens] = {};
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
            sums[side][token] = fma(weights[side], input, sums[side][token]);
        }
      }
    }
  }
  QUERN_UNROLL
  for (int side = 0; side < Vectors; ++side) put(sums[side], target, first_row, first_column + side * lanes);
}

template <const Format& F>
void times_strips(const uint8_t* weights, int64_t strips, const FloatRows& x, const FloatTarget& target,
                  SlowFetch& fetch, bool streams) {
  for (int64_t column = 0; column < std::min(strips * strip_rows, target.columns); column += panel_rows) {
    const uint8_t* panel = weights + column * F.block_bytes * x.pieces * x.length;
    if (streams) {
      times_tile<F, 1, 2, true>(panel, x, 0, target, column, fetch);
    } else if (target.columns - column <= lanes && x.rows == float_tile) {
      times_tile<F, float_tile, 1, false>(panel, x, 0, target, column, fetch);
    } else {
      for_each_tile<float_tile>({0, x.rows}, [&]<int Tokens>(int64_t row) {
        times_tile<F, Tokens, 2, false>(panel, x, row, target, column, fetch);
      });
    }
  }
}

}  // namespace

FloatProduct float_product(const Format& format) {
  return for_format(format, []<const Format & F>() -> FloatProduct {
    if constexpr (!F.quantised()) return &times_strips<F>;
    return nullptr;
  });
}

}  // namespace quern::cpu
