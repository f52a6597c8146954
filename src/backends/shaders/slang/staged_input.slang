// One token's input in shared memory, `room` units at a time: as floats, or with DOT as signed bytes.
// The kernel first defines `room`.
#pragma once
#include "weights.slang"

uint input_loads() { return room * 8 / threads; }

#if DOT
#include "integer_product.slang"

groupshared uint largest_of_fours[LENGTH(room * 8, 1024)];
groupshared uint codes[LENGTH(room * 8, 1024)];
groupshared float2 scales[LENGTH(room, 128)];

uint4 four_codes(uint i) { return uint4(codes[i], codes[i + 1], codes[i + 2], codes[i + 3]); }
Integers staged(uint unit) {
  return { four_codes(8 * unit), four_codes(8 * unit + 4), float4(scales[unit], 0, 0) };
}

void stage(float4 x[8], uint thread) {
  UNROLLED(i, input_loads(), 8) largest_of_fours[i * threads + thread] = largest_bits(x[i]);
  meet();
  UNROLLED(i, input_loads(), 8) {
    let unit = (i * threads + thread) / 8;
    uint largest = 0;
    UNROLLED(q, 8, 8) largest = max(largest, largest_of_fours[8 * unit + q]);
    let scale = asfloat(largest) / 127;
    codes[i * threads + thread] = bytes_of(x[i], scale);
    if (thread % 8 == 0)
      scales[unit] = scale;
  }
  meet();
  if (!has_minimum)
    return;
  if (thread < room)
    scales[thread].y = sum_of(staged(thread));
  meet();
}

float add_unit(float sum, Unit unit, uint place) {
  return add_product(sum, integers_of(unit), staged(place));
}
#else
// The ninth place of each unit holds its sum, and keeps units in different banks.
groupshared float4 staged[room * 9];

void stage(float4 x[8], uint thread) {
  UNROLLED(i, input_loads(), 8) staged[(i * threads + thread) * 9 / 8] = x[i];
  meet();
  if (!has_minimum)
    return;
  if (thread < room) {
    float4 sums = 0;
    UNROLLED(q, 8, 8) sums += staged[9 * thread + q];
    staged[9 * thread + 8] = sums.x + sums.y + sums.z + sums.w;
  }
  meet();
}

float add_unit(float sum, Unit unit, uint place) {
  let scale = unit.scales();
  float2 halves = 0;
  UNROLLED(q, 8, 8) {
    let levels = has_two_minimums ? unit.values(q, scale) : unit.levels(q);
    let x = staged[9 * place + q];
    [ForceUnroll]
    for (uint i = 0; i < 4; ++i) halves[q / 4] = fma(levels[i], x[i], halves[q / 4]);
  }
  if (has_two_minimums)
    return sum + halves.x + halves.y;
  if (has_minimum)
    sum += scale.z * staged[9 * place + 8].x;
  return sum + halves.x * scale.x + halves.y * scale.y;
}
#endif
