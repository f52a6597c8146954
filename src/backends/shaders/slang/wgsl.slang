// WGSL's side of spirv.slang.
#pragma once

// WebGPU lets a written buffer have no other binding, so these slots are read through the written one.
[[vk::constant_id(31)]]
const uint joined_slots = 0;

// A binding has one view. Writing a part of a vector may write all of it, but not so of an array.
struct Quad {
#if COUNTS
  Atomic<uint> words[4];
#else
  uint words[4];
#endif
}
[[vk::binding(0)]]
StructuredBuffer<uint4> quads_0;
[[vk::binding(1)]]
StructuredBuffer<uint4> quads_1;
[[vk::binding(2)]]
StructuredBuffer<uint4> quads_2;
[[vk::binding(3)]]
RWStructuredBuffer<Quad> quads_3;

#define JOB(Type)    \
  [[vk::binding(4)]] \
  ConstantBuffer<Type> job

// WGSL cannot ask for unrolling.
#define UNROLLED(i, count, most)    \
  [ForceUnroll]                     \
  for (uint i = 0; i < (most); ++i) \
    if (i < (count))
#define LENGTH(count, most) (most)

// No constant may be either of these.
[noinline]
float with_bits(uint bits) { return asfloat(bits); }
#define infinity with_bits(0x7F800000u)
#define not_a_number with_bits(0x7FC00000u)

groupshared uint3 agreement;
uint3 agreed(uint3 value, uint thread) {
  if (thread == 0)
    agreement = value;
  return workgroupUniformLoad(agreement);
}

#if COUNTS
uint written_word(uint i) { return quads_3[i / 4].words[i % 4].load(); }
[ForceInline]
void store_word(uint i, uint value) { quads_3[i / 4].words[i % 4].store(value); }
uint count_one(uint i) { return quads_3[i / 4].words[i % 4].add(1); }
#else
uint written_word(uint i) { return quads_3[i / 4].words[i % 4]; }
[ForceInline]
void store_word(uint i, uint value) { quads_3[i / 4].words[i % 4] = value; }
#endif

bool is_written(int slot) { return slot == 3 || (joined_slots >> slot & 1) != 0; }

uint load_word<let slot : int>(uint i) {
  if (is_written(slot))
    return written_word(i);
  if (slot == 0)
    return quads_0[i / 4][i % 4];
  if (slot == 1)
    return quads_1[i / 4][i % 4];
  return quads_2[i / 4][i % 4];
}

uint4 load_quad<let slot : int>(uint i) {
#if !COUNTS
  if (is_written(slot)) {
    let quad = quads_3[i];
    return uint4(quad.words[0], quad.words[1], quad.words[2], quad.words[3]);
  }
#endif
  if (slot == 0)
    return quads_0[i];
  if (slot == 1)
    return quads_1[i];
  return quads_2[i];
}

[ForceInline]
void store_quad(uint i, uint4 value) {
#if !COUNTS
  quads_3[i] = { { value.x, value.y, value.z, value.w } };
#endif
}
