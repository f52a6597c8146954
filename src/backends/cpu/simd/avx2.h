// AVX2 alone, whose byte products come in 16-bit sums of two.
#pragma once

#include "backends/cpu/simd/avx2_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 3;
#define QUERN_HAS_WIDE_DOT 0

using I16 = Vector<int16_t, 2 * lanes>;

inline I16 pair_dot(U32 unsigned_bytes, I32 signed_bytes) {
  return as<I16>(_mm256_maddubs_epi16(as<__m256i>(unsigned_bytes), as<__m256i>(signed_bytes)));
}

// For signed weights: their magnitudes, times activations that take their signs. Those are never -128.
inline U32 magnitudes(U32 bytes) { return as<U32>(_mm256_abs_epi8(as<__m256i>(bytes))); }
inline I32 times_signs(I32 bytes, U32 signs) {
  return as<I32>(_mm256_sign_epi8(as<__m256i>(bytes), as<__m256i>(signs)));
}

inline I32 add_pairs(I16 sums) { return as<I32>(_mm256_madd_epi16(as<__m256i>(sums), _mm256_set1_epi16(1))); }

}  // namespace quern::cpu
