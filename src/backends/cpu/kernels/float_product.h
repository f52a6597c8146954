// F32, F16 and BF16 weights times F32 activations. Each sum runs through the columns in order, in a register.
#pragma once

#include "backends/cpu/kernels/panel_product.h"

namespace quern::cpu {

inline constexpr int float_tile = accumulator_registers / panel_vectors;

// A tile of input rows, each in pieces that may lie anywhere. A convolution has a piece for each tap.
struct FloatRows {
  const float** starts;  // [piece, float_tile]
  int64_t pieces;
  int64_t length;  // of a piece
  int64_t rows;
};

// Where a tile's sums go, for some strips.
struct FloatTarget {
  float* values;   // of the first row and strip
  int64_t stride;  // between rows
  int64_t strip_stride;
  int64_t columns;    // that exist, from the first strip on
  Epilogue epilogue;  // whose activations are cheap; its pointers are of the first row and strip too
};

// It steps `fetch` once for each float_fetch_columns of each panel.
using FloatProduct = void (*)(const uint8_t* weights, int64_t strips, const FloatRows& x,
                              const FloatTarget& target, SlowFetch& fetch, bool streams);
FloatProduct float_product(const Format& format);

inline constexpr int64_t float_fetch_columns = 64;

}  // namespace quern::cpu
