// What differs between SPIR-V and WGSL: this is SPIR-V's side, and says what each part is for.
#pragma once

#define VIEWS(slot, Buffer)  \
  [[vk::binding(slot)]]      \
  Buffer<uint> words_##slot; \
  [[vk::binding(slot)]]      \
  Buffer<uint4> quads_##slot
VIEWS(0, StructuredBuffer);
VIEWS(1, StructuredBuffer);
VIEWS(2, StructuredBuffer);
VIEWS(3, RWStructuredBuffer);

#define JOB(Type)       \
  [[vk::push_constant]] \
  Type job

// A loop that must be unrolled, so that its arrays can be registers. The count is known when the pipeline is.
#define UNROLLED(i, count, most) \
  [unroll]                       \
  for (uint i = 0; i < (count); ++i)
// The length of an array that depends on a constant.
#define LENGTH(count, most) (count)

static const float infinity = asfloat(0x7F800000u);
static const float not_a_number = asfloat(0x7FC00000u);

// For what all threads have alike, though it came from memory, and decides whether they meet. Every thread
// must come here.
uint3 agreed(uint3 value, uint thread) { return value; }

[ForceInline]
uint load_word<let slot : int>(uint i) {
  if (slot == 0)
    return words_0[i];
  if (slot == 1)
    return words_1[i];
  if (slot == 2)
    return words_2[i];
  return words_3[i];
}

[ForceInline]
uint4 load_quad<let slot : int>(uint i) {
  if (slot == 0)
    return quads_0[i];
  if (slot == 1)
    return quads_1[i];
  if (slot == 2)
    return quads_2[i];
  return quads_3[i];
}

// Left as calls, these make attention nearly three times as slow on an H100.
[ForceInline]
void store_word(uint i, uint value) { words_3[i] = value; }
[ForceInline]
void store_quad(uint i, uint4 value) { quads_3[i] = value; }

// For a shader that defines COUNTS. Adds one to a written word, and gives what it was.
uint count_one(uint i) {
  uint before;
  InterlockedAdd(words_3[i], 1, before);
  return before;
}
