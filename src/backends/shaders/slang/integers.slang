// Units of 32 numbers as signed bytes, for the integer dot product.
#pragma once
#include "launch.slang"

struct Integers {
  uint4 first, last;
  // Of weights, Unit::scales(). Of activations, their scale and their sum.
  float4 scales;
}

Integers load_integers(Operand<2> x, uint unit) {
  return { x.quad(3 * unit), x.quad(3 * unit + 1), asfloat(x.quad(3 * unit + 2)) };
}

// As bits, so that a NaN is the largest and reaches the scale.
uint largest_bits(float4 values) {
  let sizes = asuint(values) & 0x7FFFFFFF;
  return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
}

uint bytes_of(float4 values, float scale) {
  // Adding 1.5 x 2^23 rounds, and leaves the integer in the lowest bits.
  let bytes = asuint(values * (scale > 1e-37 ? 1 / scale : 0) + 12582912.0) & 0xFF;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

int dot_bytes(uint4 a, uint4 b, int sum) {
  [ForceUnroll]
  for (uint i = 0; i < 4; ++i) sum = dot4add_i8packed(a[i], b[i], sum);
  return sum;
}

float sum_of(Integers x) {
  return x.scales.x * float(dot_bytes(x.first, 0x01010101, dot_bytes(x.last, 0x01010101, 0)));
}
