// This variant's instruction set, and what can be written once on top of any.
//
// An instruction set's header gives `lanes`; the vectors F32, I32 and U32; how many of them a kernel may use
// as accumulators; the tokens in an integer product's tile; fma, max and min (which give their second operand
// for a NaN); round_to_int; loads and stores that change width; and look_up_bytes, in a table of 16. It has
// wide_dot, which adds four products of unsigned and signed bytes to each 32-bit lane; or pair_dot and its
// helpers; or, with QUERN_HAS_SIGNED_DOT, Arm's products of signed bytes. With QUERN_HAS_MASKS it has
// load_first and store_first, for part of a vector. With QUERN_SPLITS_BYTES, pair_dot takes no unsigned byte
// over 127. With QUERN_HAS_TILES it has AMX's matrix registers.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/numbers.h"
#include QUERN_SIMD_HEADER

#ifndef QUERN_KEEP_ADDRESS
#define QUERN_KEEP_ADDRESS(pointer) void()
#endif
#ifndef QUERN_SPLITS_BYTES
#define QUERN_SPLITS_BYTES 0
#endif
#ifndef QUERN_HAS_SIGNED_DOT
#define QUERN_HAS_SIGNED_DOT 0
#define QUERN_SIGNED_DOT_IS_WIDE 0
#endif
#ifndef QUERN_HAS_TILES
#define QUERN_HAS_TILES 0
#endif

#define QUERN_INLINE [[gnu::always_inline]] inline
#define QUERN_INLINE_LAMBDA __attribute__((always_inline))
// Unrolling turns arrays of vectors into registers, and a format's bit positions into constants.
#define QUERN_UNROLL _Pragma("GCC unroll 16")

namespace quern::cpu {

inline constexpr bool has_pair_dot = QUERN_HAS_WIDE_DOT + QUERN_HAS_SIGNED_DOT == 0;

QUERN_INLINE F32 splat(float value) { return value - F32{}; }
QUERN_INLINE I32 splat(int32_t value) { return value - I32{}; }
QUERN_INLINE F32 to_float(I32 x) {
#ifdef __wasm__
  asm("" : "+r"(x));  // or what cannot be negative is converted as unsigned, which is several times slower
#endif
  return __builtin_convertvector(x, F32);
}
QUERN_INLINE F32 load(const float* source) { return load_unaligned<F32>(source); }
QUERN_INLINE void store(float* target, F32 x) { store_unaligned(target, x); }

QUERN_INLINE U32 load_u8(const void* source) {
  // In one step, GCC would move each byte on its own.
  const auto halves =
      __builtin_convertvector(load_unaligned<Vector<uint8_t, lanes>>(source), Vector<uint16_t, lanes>);
  return load_u16(&halves);
}

#ifndef QUERN_HAS_GATHER
QUERN_INLINE U32 gather(const uint32_t* table, U32 indices) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return U32{table[indices[Lane]]...};
  }(std::make_integer_sequence<int, lanes>());
}
#endif

// The first `count` lanes, which may be none or more than all; the rest are `fill`.
QUERN_INLINE F32 load_some(const float* source, int64_t count, float fill = 0) {
  if (count >= lanes) [[likely]]
    return load(source);
  F32 x = splat(fill);
#ifdef QUERN_HAS_MASKS
  if (count > 0) x = load_first(source, count, x);
#else
  if (count > 0) std::memcpy(&x, source, count * sizeof(float));
#endif
  return x;
}

QUERN_INLINE void store_some(float* target, int64_t count, F32 x) {
  if (count >= lanes) [[likely]]
    return store(target, x);
#ifdef QUERN_HAS_MASKS
  if (count > 0) store_first(target, count, x);
#else
  if (count > 0) std::memcpy(target, &x, count * sizeof(float));
#endif
}

// Lane i gets lane pick(i).
template <auto Pick, class V>
QUERN_INLINE V permute(V x) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(x, x, Pick(Lane)...);
  }(std::make_integer_sequence<int, lanes>());
}

// Combines all lanes, in a fixed order, into every lane.
template <int Distance = lanes / 2, class V, class Combine>
QUERN_INLINE V across_lanes(V x, Combine combine) {
  x = combine(x, permute<[](int lane) { return lane ^ Distance; }>(x));
  if constexpr (Distance > 1) return across_lanes<Distance / 2>(x, combine);
  return x;
}

// Lane i of the result combines all lanes of vectors[i], in the same order for each i. It spoils the vectors.
template <int Distance = lanes / 2, class V, class Combine>
QUERN_INLINE V across_each(V (&vectors)[lanes], Combine combine) {
  const auto pick = []<int Flip, int... Lane>(V a, V b, std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, ((Lane ^ Flip) + (Lane & Distance) / Distance * lanes)...);
  };
  constexpr auto all = std::make_integer_sequence<int, lanes>();
  QUERN_UNROLL
  for (int i = 0; i < Distance; ++i) {
    vectors[i] = combine(pick.template operator()<0>(vectors[i], vectors[i + Distance], all),
                         pick.template operator()<Distance>(vectors[i], vectors[i + Distance], all));
  }
  if constexpr (Distance > 1) return across_each<Distance / 2>(vectors, combine);
  return vectors[0];
}

template <class V>
QUERN_INLINE V sum_of_lanes(V x) {
  return across_lanes(x, [](V a, V b) { return a + b; });
}

QUERN_INLINE F32 max_of_lanes(F32 x) {
  return across_lanes(x, [](F32 a, F32 b) { return max(a, b); });
}

QUERN_INLINE I32 lane_numbers() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) {
    return I32{Lane...};
  }(std::make_integer_sequence<int, lanes>());
}

inline constexpr int cache_line = 64;
#ifdef __wasm__
inline constexpr bool can_prefetch = false;
#else
inline constexpr bool can_prefetch = true;
#endif

QUERN_INLINE void touch(const volatile uint8_t* byte) { [[maybe_unused]] const uint8_t value = *byte; }

QUERN_INLINE void prefetch(const void* base, int64_t offset) {
  // The address may lie past any object, which pointer arithmetic does not allow.
  const auto* address = as<const char*>(reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(offset));
#if defined(__x86_64__) && !defined(__clang__)
  // GCC gathers the builtin form into bursts, most of which the processor then drops.
  asm volatile("prefetcht0 %a0" : : "p"(address));
#else
  __builtin_prefetch(address);
#endif
}

}  // namespace quern::cpu
