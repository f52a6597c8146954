// What the two 256-bit variants share: AVX2, FMA and F16C.
#pragma once

#include "backends/cpu/simd/intrinsics.h"
#include "backends/cpu/simd/vector.h"

namespace quern::cpu {

inline constexpr int lanes = 8;
inline constexpr int accumulator_registers = 12;

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;

inline F32 fma(F32 a, F32 b, F32 c) {
  return as<F32>(_mm256_fmadd_ps(as<__m256>(a), as<__m256>(b), as<__m256>(c)));
}
inline F32 max(F32 a, F32 b) { return as<F32>(_mm256_max_ps(as<__m256>(a), as<__m256>(b))); }
inline F32 min(F32 a, F32 b) { return as<F32>(_mm256_min_ps(as<__m256>(a), as<__m256>(b))); }
inline I32 round_to_int(F32 x) { return as<I32>(_mm256_cvtps_epi32(as<__m256>(x))); }

#ifdef __AVX2__  // an emulation's masked load would read the whole vector
#define QUERN_HAS_MASKS
inline __m256i first_lanes(int64_t count) {
  return as<__m256i>(I32{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count));
}
inline F32 load_first(const float* source, int64_t count, F32 rest) {
  return as<I32>(first_lanes(count)) != 0 ? as<F32>(_mm256_maskload_ps(source, first_lanes(count))) : rest;
}
inline void store_first(float* target, int64_t count, F32 x) {
  _mm256_maskstore_ps(target, first_lanes(count), as<__m256>(x));
}
#define QUERN_HAS_GATHER
inline U32 gather(const uint32_t* table, U32 indices) {
  return as<U32>(_mm256_i32gather_epi32(reinterpret_cast<const int*>(table), as<__m256i>(indices), 4));
}
#endif

inline U32 load_u16(const void* source) {
  return as<U32>(_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(source))));
}

inline F32 load_f16(const void* source) {
  return as<F32>(_mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(source))));
}

inline void store_f16(void* target, F32 x) {
  _mm_storeu_si128(static_cast<__m128i*>(target), _mm256_cvtps_ph(as<__m256>(x), _MM_FROUND_TO_NEAREST_INT));
}

inline void store_i8(void* target, I32 x) {
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(as<__m256i>(x)), _mm256_extracti128_si256(as<__m256i>(x), 1));
  _mm_storel_epi64(static_cast<__m128i*>(target), _mm_packs_epi16(words, words));
}

inline U32 look_up_bytes(const int8_t* table, U32 indices) {
  const __m256i entries =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return as<U32>(_mm256_shuffle_epi8(entries, as<__m256i>(indices)));
}

}  // namespace quern::cpu
