// What the three Arm variants share: Advanced SIMD, which every 64-bit Arm processor has.
#pragma once

#include <arm_neon.h>

#include "backends/cpu/simd/vector.h"
#include "base/numbers.h"

#define QUERN_HAS_WIDE_DOT 0
#define QUERN_HAS_SIGNED_DOT 1

namespace quern::cpu {

inline constexpr int lanes = 4;
inline constexpr int accumulator_registers = 24;

using F32 = Vector<float, lanes>;
using I32 = Vector<int32_t, lanes>;
using U32 = Vector<uint32_t, lanes>;

inline F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
// No instruction gives its second operand for a NaN in either.
inline F32 max(F32 a, F32 b) { return a > b ? a : b; }
inline F32 min(F32 a, F32 b) { return a < b ? a : b; }
inline I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }

inline U32 load_u16(const void* source) { return vmovl_u16(load_unaligned<uint16x4_t>(source)); }
inline F32 load_f16(const void* source) { return vcvt_f32_f16(load_unaligned<float16x4_t>(source)); }
inline void store_f16(void* target, F32 x) { store_unaligned(target, vcvt_f16_f32(x)); }

inline void store_i8(void* target, I32 x) {
  const int16x4_t words = vqmovn_s32(x);
  store_unaligned(target, vget_lane_s32(as<int32x2_t>(vqmovn_s16(vcombine_s16(words, words))), 0));
}

inline U32 look_up_bytes(const int8_t* table, U32 indices) {
  return as<U32>(vqtbl1q_s8(vld1q_s8(table), as<uint8x16_t>(indices)));
}

}  // namespace quern::cpu
