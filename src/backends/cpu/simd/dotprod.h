// Armv8.2 with its dot product of bytes.
#pragma once

#include "backends/cpu/simd/arm_common.h"

namespace quern::cpu {

inline constexpr int token_tile = 4;
#define QUERN_SIGNED_DOT_IS_WIDE 1

// Each lane of codes[i] meets lane i of the input.
inline I32 lane_dots(I32 sums, const U32 (&codes)[4], I32 input) {
  const auto bytes = as<int8x16_t>(input);
  sums = vdotq_laneq_s32(sums, as<int8x16_t>(codes[0]), bytes, 0);
  sums = vdotq_laneq_s32(sums, as<int8x16_t>(codes[1]), bytes, 1);
  sums = vdotq_laneq_s32(sums, as<int8x16_t>(codes[2]), bytes, 2);
  return vdotq_laneq_s32(sums, as<int8x16_t>(codes[3]), bytes, 3);
}

}  // namespace quern::cpu
