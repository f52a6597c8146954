// AVX-512 with VNNI.
#pragma once

#include "backends/cpu/simd/avx512_common.h"

namespace quern::cpu {

#ifndef QUERN_HAS_TILES
inline constexpr int token_tile = 6;
#endif
#define QUERN_HAS_WIDE_DOT 1

inline I32 wide_dot(I32 sums, U32 unsigned_bytes, I32 signed_bytes) {
  QUERN_DPBUSD("", "v", sums, unsigned_bytes, signed_bytes);
  return sums;
}

}  // namespace quern::cpu
