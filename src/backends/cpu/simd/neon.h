// Armv8.0, whose byte products come one to each 16 bits.
#pragma once

#include "backends/cpu/simd/arm_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 3;
#define QUERN_SIGNED_DOT_IS_WIDE 0

// Of a vector's first two lanes and of its last two: four sums for each lane, and then two.
struct NarrowSums {
  int16x8_t low;
  int16x8_t high;
};
struct WideSums {
  int32x4_t low;
  int32x4_t high;
};

inline NarrowSums multiply(U32 codes, I32 input) {
  const auto a = as<int8x16_t>(codes);
  const auto b = as<int8x16_t>(input);
  return {vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)};
}

inline NarrowSums multiply_add(NarrowSums sums, U32 codes, I32 input) {
  const auto a = as<int8x16_t>(codes);
  const auto b = as<int8x16_t>(input);
  return {vmlal_s8(sums.low, vget_low_s8(a), vget_low_s8(b)), vmlal_high_s8(sums.high, a, b)};
}

inline WideSums widen(NarrowSums sums) { return {vpaddlq_s16(sums.low), vpaddlq_s16(sums.high)}; }
inline WideSums widen_add(WideSums sums, NarrowSums more) {
  return {vpadalq_s16(sums.low, more.low), vpadalq_s16(sums.high, more.high)};
}
inline I32 row_sums(WideSums sums) { return vpaddq_s32(sums.low, sums.high); }

}  // namespace quern::cpu
