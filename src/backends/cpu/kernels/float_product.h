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

// Sets totals[row] for one strip, of which `outputs` rows are real. It steps `fetch` once for each
// float_fetch_columns of each panel.
void multiply_floats(const Format& format, const uint8_t* strip, int64_t outputs, const FloatRows& x,
                     Floats* totals, SlowFetch& fetch, bool streams);

inline constexpr int64_t float_fetch_columns = 64;

}  // namespace quern::cpu
