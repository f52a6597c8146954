// 128-bit vectors in portable code: SSE2 on x86-64, and whatever the compiler has elsewhere.
#pragma once

#include "backends/cpu/simd/vector.h"
#include "base/half.h"
#include "base/numbers.h"

namespace quern::cpu {

inline constexpr int lanes = 4;
inline constexpr int accumulator_registers = 8;
inline constexpr int token_tile = 4;
#define QUERN_HAS_WIDE_DOT 1

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;
using I16 = Vector<int16_t, 2 * lanes>;
using U16 = Vector<uint16_t, 2 * lanes>;

inline F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
inline F32 max(F32 a, F32 b) { return a > b ? a : b; }
inline F32 min(F32 a, F32 b) { return a < b ? a : b; }

// Adding 1.5 x 2^23 leaves the rounded integer in the low bits.
inline I32 round_to_int(F32 x) { return as<I32>(as<U32>(x + 0x1.8p23F) - 0x4B400000U); }

inline U32 load_u16(const void* source) {
  const auto words = as<U16>(Vector<uint64_t, 2>{load_unaligned<uint64_t>(source), 0});
  return as<U32>(__builtin_shufflevector(words, U16{}, 0, 8, 1, 9, 2, 10, 3, 11));
}

inline F32 load_f16(const void* source) {
  const U32 halves = load_u16(source);
  const auto magnitude = as<I32>(halves & 0x7FFF);
  const I32 normal = ((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7C00) & 0x7F800000);
  const auto subnormal = as<I32>(__builtin_convertvector(magnitude, F32) * 0x1p-24F);
  return as<F32>(as<U32>(magnitude >= 0x0400 ? normal : subnormal) | (halves & 0x8000) << 16);
}

inline void store_f16(void* target, F32 x) {
  for (int lane = 0; lane < lanes; ++lane) static_cast<uint16_t*>(target)[lane] = float_to_f16(x[lane]);
}

inline void store_i8(void* target, I32 x) {
  store_unaligned(target, __builtin_convertvector(x, Vector<int8_t, lanes>));
}

inline U32 look_up_bytes(const int8_t* table, U32 indices) {
  auto bytes = as<Vector<int8_t, 4 * lanes>>(indices);
  for (int byte = 0; byte < 4 * lanes; ++byte) bytes[byte] = table[bytes[byte]];
  return as<U32>(bytes);
}

inline I32 multiply_add_pairs(I16 a, I16 b) {
#ifdef __SSE2__
  return __builtin_ia32_pmaddwd128(a, b);
#else
  const I32 even = as<I32>(as<U32>(a * b) << 16) >> 16;  // a byte times a byte fits in 16 bits
  return even + (as<I32>(a * b) >> 16);
#endif
}

inline I32 wide_dot(I32 sums, U32 unsigned_bytes, I32 signed_bytes) {
  const auto a = as<U16>(unsigned_bytes);
  return sums + multiply_add_pairs(as<I16>(a & 0xFF), as<I16>(as<U16>(signed_bytes) << 8) >> 8) +
         multiply_add_pairs(as<I16>(a >> 8), as<I16>(signed_bytes) >> 8);
}

}  // namespace quern::cpu
