// Elementary functions of vectors.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>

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

QUERN_INLINE F32 magnitude(F32 x) { return as<F32>(as<I32>(x) & 0x7FFFFFFF); }

// Within 1e-7. The polynomial is the base-2 logarithm of the normal distribution's tail.
QUERN_INLINE F32 gelu(F32 x) {
  const F32 distance = min(splat(6.0F), magnitude(x));
  F32 power = splat(2.90403534e-05F);
  QUERN_UNROLL
  for (const float coefficient :
       {-0.000732304648F, 0.00795372494F, -0.0532050163F, -0.458934892F, -1.15114493F, -0.999999098F})
    power = fma(power, distance, splat(coefficient));
  return fma(-distance, exp2(power), max(F32{}, x));
}

QUERN_INLINE F32 tanh(F32 x) {
  const F32 square = x * x;
  const F32 series =
      fma(fma(fma(splat(-17.0F / 315), square, splat(2.0F / 15)), square, splat(-1.0F / 3)), square * x, x);
  return square < 0.04F ? series : gated(splat(2.0F), x + x) - 1.0F;  // which cancels near 0
}

QUERN_INLINE F32 square_root(F32 x) {
  for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// x is m x 2^exponent, with m within a factor of sqrt(2) of 1, and log(m) is 2 artanh((m - 1) / (m + 1)).
QUERN_INLINE F32 logarithm(F32 x) {
  const I32 is_subnormal = x < 0x1p-126F;
  const auto bits = as<U32>(is_subnormal ? x * 0x1p23F : x);
  const I32 exponent = as<I32>(bits - as<U32>(splat(std::numbers::sqrt2_v<float> / 2))) >> 23;
  const auto m = as<F32>(bits - (as<U32>(exponent) << 23));
  const F32 ratio = (m - 1.0F) / (m + 1.0F);
  F32 series = splat(2.0F / 9);
  QUERN_UNROLL
  for (const float coefficient : {2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F})
    series = fma(series, ratio * ratio, splat(coefficient));
  const F32 y =
      fma(to_float(exponent - (is_subnormal & 23)), splat(std::numbers::ln2_v<float>), series * ratio);
  return x > 0.0F ? (x < INFINITY ? y : x) : (x == 0.0F ? splat(-INFINITY) : splat(NAN));
}

// Takes whole half turns off x, with pi in parts so short that their products are exact up to `farthest`.
QUERN_INLINE F32 sine(F32 x) {
  constexpr float farthest = 12000;
  const F32 shifted = x * std::numbers::inv_pi_v<float> + 0x1.8p23F;  // its low bits count the half turns
  F32 rest = x;
  QUERN_UNROLL
  for (const float part : {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F})
    rest = fma(shifted - 0x1.8p23F, splat(-part), rest);
  const F32 square = rest * rest;
  F32 series = splat(1.0F / 6227020800.0F);
  QUERN_UNROLL
  for (const float coefficient : {-1.0F / 39916800.0F, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6})
    series = fma(series, square, splat(coefficient));
  auto y = as<F32>(as<U32>(fma(series * square, rest, rest)) ^ as<U32>(shifted) << 31);
  const I32 is_far = magnitude(x) > farthest;
  if (sum_of_lanes(is_far)[0] == 0) return y;
  for (int lane = 0; lane < lanes; ++lane) {
    if (is_far[lane] != 0) y[lane] = __builtin_sinf(x[lane]);
  }
  return y;
}

template <ir::Unary::Function Function>
QUERN_INLINE F32 evaluate(F32 x) {
  using F = ir::Unary::Function;
  const auto ramp = [&] { return min(splat(1.0F), max(F32{}, (x + 3.0F) * (1.0F / 6))); };
  switch (Function) {
    case F::silu: return gated(x, x);
    // 1 + tanh(u) is twice the logistic function of 2u.
    case F::gelu_tanh: return gated(x, x * fma(x * x, splat(0.0713548163F), splat(1.5957691216F)));
    case F::exp: {
      const F32 root = exp2(min(splat(65.0F), x * (std::numbers::log2e_v<float> / 2)));
      return root * root;  // overflows to infinity where it should
    }
    case F::rsqrt: return 1.0F / square_root(x);
    case F::relu: return max(F32{}, x);
    case F::gelu: return gelu(x);
    case F::sigmoid: return gated(splat(1.0F), x);
    case F::tanh: return tanh(x);
    case F::hard_swish: return x * ramp();
    case F::hard_sigmoid: return ramp();
    case F::log: return logarithm(x);
    case F::sqrt: return square_root(x);
    case F::abs: return magnitude(x);
    case F::sin: return sine(x);
  }
  return x;
}

// Activations that cost so little that a kernel applies them to its sums while those are in registers.
constexpr bool is_cheap(std::optional<ir::Unary::Function> function) {
  return !function || function == ir::Unary::Function::relu || function == ir::Unary::Function::hard_swish;
}

// Does nothing for any other.
template <size_t Count>
QUERN_INLINE void apply_cheap(std::optional<ir::Unary::Function> function, F32 (&sums)[Count]) {
  if (function == ir::Unary::Function::relu) {
    QUERN_UNROLL
    for (F32& sum : sums) sum = evaluate<ir::Unary::Function::relu>(sum);
  } else if (function == ir::Unary::Function::hard_swish) {
    QUERN_UNROLL
    for (F32& sum : sums) sum = evaluate<ir::Unary::Function::hard_swish>(sum);
  }
}

}  // namespace quern::cpu
