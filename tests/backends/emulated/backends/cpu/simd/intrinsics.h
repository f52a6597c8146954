// Stands in for the real intrinsics, so that any x86 variant's kernels run on any processor.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE  // the kernels unroll so far that inlining would take minutes
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

// Clang's SSE2 header has this name already.
#define __m128bh unused_m128bh  // NOLINT(bugprone-reserved-identifier)
#include <simde/x86/avx512/abs.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sub.h>
#include <simde/x86/avx512/test.h>

#include "tiles.h"

namespace quern::emulated {

// SIMDe lacks some 512-bit conversions. Each is its 256-bit form on both halves.
template <class Result, class Half, class Whole, class Convert>
Result on_halves(Whole whole, Convert convert) {
  Half halves[2];
  __builtin_memcpy(halves, &whole, sizeof whole);
  const decltype(convert(halves[0])) results[2] = {convert(halves[0]), convert(halves[1])};
  return __builtin_bit_cast(Result, results);
}

template <class Sums, class A, class B>
[[gnu::noinline]] void dpbusd(Sums& sums, const A& a, const B& b) {
  if constexpr (sizeof sums == 64) {
    sums = Sums(simde_mm512_dpbusd_epi32(simde__m512i(sums), simde__m512i(a), simde__m512i(b)));
  } else {
    sums = Sums(simde_mm256_dpbusd_epi32(simde__m256i(sums), simde__m256i(a), simde__m256i(b)));
  }
}

}  // namespace quern::emulated

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtps_epi32(x) emulated::on_halves<__m512i, __m256>(x, simde_mm256_cvtps_epi32)
#define _mm512_cvtepu16_epi32(x) emulated::on_halves<__m512i, __m128i>(x, simde_mm256_cvtepu16_epi32)
#define _mm512_cvtph_ps(x) emulated::on_halves<__m512, __m128i>(x, simde_mm256_cvtph_ps)
#define _mm512_cvtps_ph(x, rounding) \
  emulated::on_halves<__m256i, __m256>(x, [](__m256 half) { return simde_mm256_cvtps_ph(half, rounding); })
#undef _mm512_madd_epi16  // SIMDe's alias has the wrong arguments
#define _mm512_madd_epi16 simde_mm512_madd_epi16
// NOLINTEND(bugprone-reserved-identifier)

#define QUERN_DPBUSD(encoding, constraint, sums, a, b) emulated::dpbusd(sums, a, b)
#define QUERN_KEEP_IN_REGISTER(vector) static_cast<void>(vector)
