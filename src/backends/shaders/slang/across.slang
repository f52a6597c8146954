// Sums and maxima across a workgroup of 128. Every thread must call them, and every thread gets the result.
#pragma once
#include "launch.slang"

float4 combine(bool largest, float4 a, float4 b) { return largest ? max(a, b) : a + b; }

#if SUBGROUP
groupshared float4 of_subgroups[128];

#if WGSL
uint subgroup_index() { __intrinsic_asm "subgroup_place.x"; }
uint subgroup_count() { __intrinsic_asm "subgroup_place.y"; }
bool is_first_lane() { __intrinsic_asm "(subgroup_place.z == 0u)"; }
#else
bool is_first_lane() { return WaveIsFirstLane(); }
uint subgroup_index() {
  return spirv_asm {
    OpCapability GroupNonUniform;
  result:
    $$uint = OpLoad builtin(SubgroupId: uint)
  };
}
uint subgroup_count() {
  return spirv_asm {
    OpCapability GroupNonUniform;
  result:
    $$uint = OpLoad builtin(NumSubgroups: uint)
  };
}
#endif

float4 across(bool largest, float4 own, uint thread) {
  float4 all;
  if (largest)
    all = WaveActiveMax(own);
  else
    all = WaveActiveSum(own);
  if (is_first_lane())
    of_subgroups[subgroup_index()] = all;
  meet();
  all = of_subgroups[0];
  for (uint other = 1; other < subgroup_count(); ++other) all = combine(largest, all, of_subgroups[other]);
  meet();
  return all;
}
#else
groupshared float4 of_threads[128];
groupshared float4 of_eighths[8];

float4 across(bool largest, float4 own, uint thread) {
  of_threads[thread] = own;
  meet();
  if (thread < 8) {
    [unroll]
    for (uint other = 8; other < 128; other += 8) own = combine(largest, own, of_threads[thread + other]);
    of_eighths[thread] = own;
  }
  meet();
  var all = of_eighths[0];
  [unroll]
  for (uint other = 1; other < 8; ++other) all = combine(largest, all, of_eighths[other]);
  return all;
}
#endif

float sum_across(float own, uint thread) { return across(false, float4(own, 0, 0, 0), thread).x; }
float max_across(float own, uint thread) { return across(true, float4(own, 0, 0, 0), thread).x; }
