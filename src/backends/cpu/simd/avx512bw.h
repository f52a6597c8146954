// AVX-512 without VNNI, as on Skylake: byte products come in 16-bit sums of two.
#pragma once

#include "backends/cpu/simd/avx512_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 6;
#define QUERN_HAS_WIDE_DOT 0

using I16 = Vector<int16_t, 2 * lanes>;

inline I16 pair_dot(U32 unsigned_bytes, I32 signed_bytes) {
  return as<I16>(_mm512_maddubs_epi16(as<__m512i>(unsigned_bytes), as<__m512i>(signed_bytes)));
}

// There is no 512-bit sign instruction. A zero weight leaves the activation as it is, which does no harm.
inline U32 magnitudes(U32 bytes) { return as<U32>(_mm512_abs_epi8(as<__m512i>(bytes))); }
inline I32 times_signs(I32 bytes, U32 signs) {
  const auto values = as<__m512i>(bytes);
  return as<I32>(_mm512_mask_sub_epi8(values, _mm512_movepi8_mask(as<__m512i>(signs)), __m512i{}, values));
}

inline I32 add_pairs(I16 sums) { return as<I32>(_mm512_madd_epi16(as<__m512i>(sums), _mm512_set1_epi16(1))); }

}  // namespace quern::cpu
