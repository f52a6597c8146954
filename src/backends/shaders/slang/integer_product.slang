// A quantised weight's unit times a unit of activations in bytes.
#pragma once
#include "integers.slang"
#include "weights.slang"

Integers integers_of(Unit unit) {
  Integers found;
  [ForceUnroll]
  for (uint q = 0; q < 4; ++q) {
    found.first[q] = unit.signed_levels(q);
    found.last[q] = unit.signed_levels(4 + q);
  }
  found.scales = unit.scales();
  return found;
}

float add_product(float sum, Integers weight, Integers x) {
  if (has_minimum)
    sum += weight.scales.z * x.scales.y;
  if (has_two_minimums)
    sum += dot(weight.scales.zw,
               float2(int2(dot_bytes(x.first, 0x01010101, 0), dot_bytes(x.last, 0x01010101, 0)))) *
           x.scales.x;
  let first = dot_bytes(weight.first, x.first, 0);
  if (group_scales != signed_bytes)
    return sum + float(dot_bytes(weight.last, x.last, first)) * weight.scales.x * x.scales.x;
  return sum + (float(first) * weight.scales.x + float(dot_bytes(weight.last, x.last, 0)) * weight.scales.y) *
                   x.scales.x;
}
