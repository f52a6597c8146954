// WebAssembly's relaxed SIMD. Its byte products come in 16-bit sums of two, and are the same on every
// processor only while the unsigned byte is below 128.
#pragma once

#include <utility>

#include "backends/cpu/simd/wasm_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 6;  // which a kernel takes in halves or thirds
#define QUERN_HAS_WIDE_DOT 0
#define QUERN_SPLITS_BYTES 1

inline F32 fma(F32 a, F32 b, F32 c) {
  return as<F32>(wasm_f32x4_relaxed_madd(as<v128_t>(a), as<v128_t>(b), as<v128_t>(c)));
}

inline I16 pair_dot(U32 small_bytes, I32 signed_bytes) {
  return as<I16>(wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_bytes, as<v128_t>(small_bytes)));
}

// Each byte is the first less the second, and neither is negative.
inline std::pair<U32, U32> split_by_sign(I32 bytes) {
  const v128_t positive = wasm_i8x16_max(bytes, I32{});
  return {as<U32>(positive), as<U32>(wasm_i8x16_sub(positive, bytes))};
}

inline I32 add_pairs(I16 sums, int16_t weight = 1) { return multiply_add_pairs(sums, weight - I16{}); }

}  // namespace quern::cpu
