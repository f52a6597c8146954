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

// Moves the weights' signs to the activations, which are never -128.
inline I16 signed_pair_dot(U32 weights, I32 activations) {
  return pair_dot(as<U32>(_mm256_abs_epi8(as<__m256i>(weights))),
                  as<I32>(_mm256_sign_epi8(as<__m256i>(activations), as<__m256i>(weights))));
}

inline I32 add_pairs(I16 sums) { return as<I32>(_mm256_madd_epi16(as<__m256i>(sums), _mm256_set1_epi16(1))); }

}  // namespace quern::cpu
