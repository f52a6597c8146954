// WebAssembly's SIMD128 alone, which multiplies nothing narrower than 16 bits.
#pragma once

#include "backends/cpu/simd/wasm_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 4;
#define QUERN_HAS_WIDE_DOT 1

inline F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }

inline I32 wide_dot(I32 sums, U32 unsigned_bytes, I32 signed_bytes) {
  const auto a = as<U16>(unsigned_bytes);
  return sums + multiply_add_pairs(as<I16>(a & 0xFF), as<I16>(as<U16>(signed_bytes) << 8) >> 8) +
         multiply_add_pairs(as<I16>(a >> 8), as<I16>(signed_bytes) >> 8);
}

}  // namespace quern::cpu
