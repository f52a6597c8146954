// Elementary functions of vectors.
#pragma once

#include <numbers>

#include "backends/cpu/simd/simd.h"
#include "ir/ops.h"

namespace quern::cpu {

// Within 2e-7 relative. Exactly 1 at 0; exactly 0 below -126, minus infinity included. `x` must be below
// 127.5.
QUERN_INLINE F32 exp2(F32 x) {
  const F32 shifted = x + 0x1.8p23F;  // its low bits are x, rounded
  const F32 fraction = x - (shifted - 0x1.8p23F);
  F32 power = splat(0.0013264727F);  // the polynomial with the least relative error on -0.5 to 0.5
  QUERN_UNROLL
  for (const float coefficient : {0.009671513F, 0.055507336F, 0.24022242F, 0.69314698F, 1.0F}) {
    power = fma(power, fraction, splat(coefficient));
  }
  const auto whole_power = as<F32>((as<U32>(shifted) + 127) << 23);
  return x < -126.0F ? F32{} : power * whole_power;
}

// x times the logistic function of t. The clamp keeps the quotient a normal number.
QUERN_INLINE F32 gated(F32 x, F32 t) {
  return x / (1.0F + exp2(min(splat(100.0F), t * -std::numbers::log2e_v<float>)));
}

QUERN_INLINE F32 evaluate(ir::Unary::Function function, F32 x) {
  using enum ir::Unary::Function;
  switch (function) {
    case silu: return gated(x, x);
    // 1 + tanh(u) is twice the logistic function of 2u.
    case gelu_tanh: return gated(x, x * fma(x * x, splat(0.0713548163F), splat(1.5957691216F)));
    case exp: {
      const F32 root = exp2(min(splat(65.0F), x * (std::numbers::log2e_v<float> / 2)));
      return root * root;  // overflows to infinity where it should
    }
    case rsqrt:
      for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
      return 1.0F / x;
  }
  return x;
}

}  // namespace quern::cpu
