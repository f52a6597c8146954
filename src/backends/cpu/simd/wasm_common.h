// What the two WebAssembly variants share: SIMD128.
#pragma once

#include <wasm_simd128.h>

#include "backends/cpu/simd/vector.h"
#include "base/half.h"

// A browser's compiler chooses registers for the code in the order that it comes, so ours must not reorder
// sums.
#define QUERN_KEEP_IN_REGISTER(vector) asm volatile("" : "+r"(vector))
#define QUERN_KEEP_ADDRESS(pointer) pointer = disguised(pointer)

namespace quern::cpu {

// Neither compiler can tell that this is the same address. Or they would hold what was loaded from it, in far
// more registers than there are.
template <class T>
T* disguised(T* pointer) {
  auto address = as<uintptr_t>(pointer);
  asm volatile("" : "+r"(address));
  address += address == 0 ? 1 : 0;
  asm volatile("" : "+r"(address));
  return as<T*>(address);
}

inline constexpr int lanes = 4;
inline constexpr int accumulator_registers = 8;

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;
using I16 = Vector<int16_t, 2 * lanes>;
using U16 = Vector<uint16_t, 2 * lanes>;

// The instructions give their first operand for a NaN.
inline F32 max(F32 a, F32 b) { return as<F32>(wasm_f32x4_pmax(as<v128_t>(b), as<v128_t>(a))); }
inline F32 min(F32 a, F32 b) { return as<F32>(wasm_f32x4_pmin(as<v128_t>(b), as<v128_t>(a))); }

// Adding 1.5 x 2^23 leaves the rounded integer in the low bits.
inline I32 round_to_int(F32 x) { return as<I32>(as<U32>(x + 0x1.8p23F) - 0x4B400000U); }

inline U32 load_u16(const void* source) { return as<U32>(wasm_u32x4_load16x4(source)); }

// The bits move to a float's places, with the highest exponents, and a product brings them down. A subnormal
// has then gained a leading 1, which the difference takes away. No step is subnormal itself: those are slow.
inline F32 load_f16(const void* source) {
  U32 bits = as<U32>(wasm_i32x4_load16x4(source)) << 13;
  asm("" : "+r"(bits));  // or the masks are applied before the widening, in more steps
  const F32 size = as<F32>((bits | 0x70000000) & 0x7FFFFFFF) * 0x1p-112F;
  return as<F32>(as<U32>(min(size + size - 0x1p-14F, size)) | (bits & 0x80000000));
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
