// Arm's matrix product of bytes, for many rows of input. One row takes the dot product.
#pragma once

#include "backends/cpu/simd/dotprod.h"

namespace quern::cpu {

#define QUERN_HAS_MATRIX_DOT

// Each operand is two rows of eight bytes. Lane 2i + j gets the input's row i times the codes' row j.
inline I32 matrix_dot(I32 sums, I32 input, U32 codes) {
  return vmmlaq_s32(sums, as<int8x16_t>(input), as<int8x16_t>(codes));
}

}  // namespace quern::cpu
