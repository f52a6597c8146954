// What the two 512-bit variants share: AVX-512 F, DQ, BW and VL.
#pragma once

#include "backends/cpu/simd/intrinsics.h"
#include "backends/cpu/simd/vector.h"

namespace quern::cpu {

inline constexpr int lanes = 16;
inline constexpr int accumulator_registers = 24;

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;

inline F32 fma(F32 a, F32 b, F32 c) {
  return as<F32>(_mm512_fmadd_ps(as<__m512>(a), as<__m512>(b), as<__m512>(c)));
}
inline F32 max(F32 a, F32 b) { return as<F32>(_mm512_max_ps(as<__m512>(a), as<__m512>(b))); }
inline F32 min(F32 a, F32 b) { return as<F32>(_mm512_min_ps(as<__m512>(a), as<__m512>(b))); }
inline I32 round_to_int(F32 x) { return as<I32>(_mm512_cvtps_epi32(as<__m512>(x))); }

#ifdef __AVX512F__  // an emulation's masked load would read the whole vector
#define QUERN_HAS_MASKS
inline F32 load_first(const float* source, int64_t count, F32 rest) {
  return as<F32>(_mm512_mask_loadu_ps(as<__m512>(rest), (1U << count) - 1, source));
}
inline void store_first(float* target, int64_t count, F32 x) {
  _mm512_mask_storeu_ps(target, (1U << count) - 1, as<__m512>(x));
}
#endif

// For each 16 bits of `indices`. Permuting even 2,048 entries is no slower than gathering them.
#define QUERN_HAS_SHORT_LOOK_UP
template <int Entries>
[[gnu::always_inline]] inline U32 look_up_shorts(const uint16_t* table, U32 indices) {
  const auto places = as<__m512i>(indices);
  if constexpr (Entries == 64) {
    return as<U32>(
        _mm512_permutex2var_epi16(_mm512_loadu_si512(table), places, _mm512_loadu_si512(table + 32)));
  } else {
    constexpr int half = Entries / 2;
    return as<U32>(_mm512_mask_blend_epi16(_mm512_test_epi16_mask(places, _mm512_set1_epi16(half)),
                                           as<__m512i>(look_up_shorts<half>(table, indices)),
                                           as<__m512i>(look_up_shorts<half>(table + half, indices))));
  }
}

inline U32 load_u16(const void* source) {
  return as<U32>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(static_cast<const __m256i*>(source))));
}

inline F32 load_f16(const void* source) {
  return as<F32>(_mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(source))));
}

inline void store_f16(void* target, F32 x) {
  _mm256_storeu_si256(static_cast<__m256i*>(target),
                      _mm512_cvtps_ph(as<__m512>(x), _MM_FROUND_TO_NEAREST_INT));
}

inline void store_i8(void* target, I32 x) {
  _mm_storeu_si128(static_cast<__m128i*>(target), _mm512_cvtsepi32_epi8(as<__m512i>(x)));
}

inline U32 look_up_bytes(const int8_t* table, U32 indices) {
  const __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return as<U32>(_mm512_shuffle_epi8(entries, as<__m512i>(indices)));
}

}  // namespace quern::cpu
