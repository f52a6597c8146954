// What the two WebAssembly variants share: SIMD128.
#pragma once

#include <wasm_simd128.h>

#include "backends/cpu/simd/vector.h"
#include "base/half.h"

// The browser's compiler chooses the registers.
#define QUERN_KEEP_IN_REGISTER(vector) void()

namespace quern::cpu {

inline constexpr int lanes = 4;
inline constexpr int accumulator_registers = 8;

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;
using I16 = Vector<int16_t, 2 * lanes>;
using U16 = Vector<uint16_t, 2 * lanes>;

// These give their first operand for a NaN.
inline F32 max(F32 a, F32 b) { return as<F32>(wasm_f32x4_pmax(as<v128_t>(b), as<v128_t>(a))); }
inline F32 min(F32 a, F32 b) { return as<F32>(wasm_f32x4_pmin(as<v128_t>(b), as<v128_t>(a))); }

// Adding 1.5 x 2^23 leaves the rounded integer in the low bits.
inline I32 round_to_int(F32 x) { return as<I32>(as<U32>(x + 0x1.8p23F) - 0x4B400000U); }

inline U32 load_u16(const void* source) { return as<U32>(wasm_u32x4_load16x4(source)); }

// The bits move to a float's places, and a product then mends the exponent, of subnormals too.
inline F32 load_f16(const void* source) {
  const U32 bits = as<U32>(wasm_i32x4_load16x4(source)) << 13 & 0x8FFFE000;
  const I32 is_not_finite = (bits & 0x0F800000) == 0x0F800000;
  return as<F32>(as<U32>(as<F32>(bits) * 0x1p112F) | as<U32>(is_not_finite) >> 24 << 23);
}

inline void store_f16(void* target, F32 x) {
  for (int lane = 0; lane < lanes; ++lane) static_cast<uint16_t*>(target)[lane] = float_to_f16(x[lane]);
}

inline void store_i8(void* target, I32 x) {
  const v128_t words = wasm_i16x8_narrow_i32x4(x, x);
  wasm_v128_store32_lane(target, wasm_i8x16_narrow_i16x8(words, words), 0);
}

inline U32 look_up_bytes(const int8_t* table, U32 indices) {
  return as<U32>(wasm_i8x16_swizzle(wasm_v128_load(table), as<v128_t>(indices)));
}

inline I32 multiply_add_pairs(I16 a, I16 b) { return wasm_i32x4_dot_i16x8(as<v128_t>(a), as<v128_t>(b)); }

}  // namespace quern::cpu
