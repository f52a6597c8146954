// What every kernel starts from: its operands, which share four bindings, and its place in the grid.
#pragma once

// The host writes this number over the literal in `numthreads`, if the tier allows another.
[[vk::constant_id(0)]]
const uint threads = 128;
#define KERNEL        \
  [shader("compute")] \
  [numthreads(128, 1, 1)]

static const uint absent = 0x80000000;

#if WGSL
#include "wgsl.slang"
#else
#include "spirv.slang"
#endif

// An array of 32-bit words. `origin` is where its first lies from the start of the binding. When only a later
// part is bound that is negative, and sums with it wrap around. Arrays start at multiples of four words.
struct Operand<let slot : int> {
  uint origin;

  bool given() { return origin != absent; }

  [ForceInline]
  uint word(uint i) { return load_word<slot>(origin + i); }
  // Words 4i to 4i + 3.
  [ForceInline]
  uint4 quad(uint i) { return load_quad<slot>(uint(int(origin) >> 2) + i); }
  float number(uint i) { return asfloat(word(i)); }

  // The first `count` numbers from i, and then zeros. If `aligned`, both are multiples of four.
  float4 four(uint i, int count, bool aligned) {
    float4 found = 0;
    if (aligned) {
      if (count > 0)
        found = asfloat(quad(i / 4));
    } else {
      [ForceUnroll]
      for (int lane = 0; lane < 4; ++lane) {
        if (lane < count)
          found[lane] = number(i + lane);
      }
    }
    return found;
  }
}

// The one operand that a kernel writes.
typealias Result = Operand<3>;

extension Operand<3> {
  void set_word(uint i, uint value) { store_word(origin + i, value); }
  void set_quad(uint i, uint4 value) { store_quad(uint(int(origin) >> 2) + i, value); }
  void set(uint i, float value) { set_word(i, asuint(value)); }

  void set_four(uint i, float4 value, int count, bool aligned) {
    if (aligned) {
      if (count > 0)
        set_quad(i / 4, asuint(value));
    } else {
      [ForceUnroll]
      for (int lane = 0; lane < 4; ++lane) {
        if (lane < count)
          set(i + lane, value[lane]);
      }
    }
  }
}

// Workgroups are numbered along lines, since an axis holds only 65,535. The last line may run past the end.
struct Grid {
  uint groups;
  uint width;

  bool find(uint3 id, out uint group) {
    group = id.y * width + id.x;
    return group < groups;
  }
}

// The part of an axis that one launch covers.
struct Range {
  uint first;
  uint count;

  uint end() { return first + count; }
  bool has(uint i) { return i - first < count; }
}

// For a kernel with a thread for each item. False for a thread past the end.
bool find_item(Grid grid, Range items, uint3 id, uint thread, out uint item) {
  uint group;
  let found = grid.find(id, group);
  item = items.first + 128 * group + thread;
  return found && items.has(item);
}

uint divide_up(uint value, uint step) { return (value + step - 1) / step; }
void meet() { GroupMemoryBarrierWithGroupSync(); }
