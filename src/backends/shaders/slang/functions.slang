// The functions of the `unary` op. Drivers' own exp, sin and tanh are too rough, or undefined far out.
#pragma once
#include "launch.slang"

static const uint no_function = 0xFF;

// For softmax, whose arguments are at most 0 and matter only near it.
float quick_exp(float x) { return x >= -87 ? exp(clamp(x, -87, 0)) : x < 0 ? 0 : x; }

float exact_exp(float x) {
  let bounded = clamp(x, -87.3, 88.72);
  let power = round(bounded * 1.44269504);
  // The first part of ln 2 has so few bits that its product is exact.
  float rest = bounded - power * 0.693359375;
  rest += power * 2.12194440e-4;
  return x > 88.72 ? infinity : x >= -87.3 ? ldexp(exp(rest), int(power)) : x < 0 ? 0 : x;
}

float sigmoid(float x) { return 1 / (1 + exp(clamp(-x, -80, 80))); }

float exact_tanh(float x) {
  let square = x * x;
  let series = x + x * square * (-1.0 / 3 + square * (2.0 / 15 - square * (17.0 / 315)));
  return abs(x) >= 0.2 ? 2 * sigmoid(2 * x) - 1 : series;
}

// The normal distribution's tail, by formula 7.1.26 of Abramowitz and Stegun: good to 1e-7.
float gelu(float x) {
  let z = min(abs(x) * 0.70710678, 9);
  let t = 1 / (1 + 0.3275911 * z);
  let series =
      t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let tail = series * exp(-z * z) / 2;
  return x * (x < 0 ? tail : 1 - tail);
}

// Within an eighth of a turn.
float2 near_cosine_and_sine(float angle) {
  let s = angle * angle;
  return float2(1 + s * (-1.0 / 2 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320))),
                angle + angle * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880))));
}

// Of count x rate turns, where the rate is a fraction of 64 bits, high word first. Whole turns wrap away.
float2 cosine_and_sine(int count, uint2 rate) {
  let turns = uint(count) * rate.x + uint(int(float(count) * (float(rate.y) / 4294967296.0)));
  let quarter = (turns + 0x20000000) >> 30;
  var point = near_cosine_and_sine(float(int(turns - (quarter << 30))) * (6.283185307 / 4294967296.0));
  if ((quarter & 1) != 0)
    point = float2(-point.y, point.x);
  return (quarter & 2) != 0 ? -point : point;
}

// x is an integer times a power of two, and that power picks 64 bits of 1 / 2 pi.
float exact_sin(float x) {
  if (abs(x) < 0.78)
    return near_cosine_and_sine(x).y;
  const uint bits[] = { 0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410 };
  let exponent = asuint(x) >> 23 & 0xFF;
  if (exponent == 0xFF)
    return not_a_number;
  let word = (exponent - 118) / 32;
  let shift = (exponent - 118) % 32;
  let rate =
      uint2(bits[word], bits[word + 1]) << shift | uint2(bits[word + 1], bits[word + 2]) >> 1 >> (31 - shift);
  let sine = cosine_and_sine(int(asuint(x) & 0x7FFFFF | 0x800000), rate).y;
  return x < 0 ? -sine : sine;
}

// In the order of ir::Unary::Function.
float unary(uint function, float x) {
  switch (function) {
    case 0: return x * sigmoid(x);
    case 1: return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
    case 2: return exact_exp(x);
    case 3: return x > 0 ? rsqrt(x) : x == 0 ? infinity : not_a_number;
    case 4: return x < 0 ? 0 : x;
    case 5: return gelu(x);
    case 6: return isnan(x) ? x : sigmoid(x);
    case 7: return exact_tanh(x);
    case 8: return x * clamp(x + 3, 0, 6) / 6;
    case 9: return isnan(x) ? x : clamp(x + 3, 0, 6) / 6;
    case 10: return x > 0 ? log(x) : x == 0 ? -infinity : not_a_number;
    case 11: return x >= 0 ? sqrt(x) : not_a_number;
    case 12: return abs(x);
    case 13: return exact_sin(x);
    default: return x;
  }
}

// The lanes take turns, so that there is one copy of the functions.
float4 unary(uint function, float4 x) {
  if (function == no_function)
    return x;
  if (function == 0)
    return x * float4(sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w));
  [loop]
  for (int lane = 0; lane < 4; ++lane) x = float4(x.yzw, unary(function, x.x));
  return x;
}
