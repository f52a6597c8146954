// Units of weights, of any format. The driver folds the format's constants.
#pragma once
#include "halves.slang"
#include "launch.slang"

[[vk::constant_id(1)]]
const uint low_bits = 4;  // 16 and 32 are floats
[[vk::constant_id(2)]]
const uint high_bits = 0;
[[vk::constant_id(3)]]
const uint zero = 0;
[[vk::constant_id(4)]]
const bool has_minimum = false;
[[vk::constant_id(5)]]
const uint group_scales = 0;
[[vk::constant_id(6)]]
const bool is_bf16 = false;
[[vk::constant_id(7)]]
const uint levels_0 = 0;  // sixteen signed bytes, or all zeros
[[vk::constant_id(8)]]
const uint levels_1 = 0;
[[vk::constant_id(9)]]
const uint levels_2 = 0;
[[vk::constant_id(10)]]
const uint levels_3 = 0;

static const uint signed_bytes = 1;
static const uint six_bit_pairs = 2;
static const uint sign_bits = 0x80808080;

bool is_quantised() { return low_bits <= 8; }
bool has_signed_codes() { return low_bits == 8 || (levels_0 | levels_1 | levels_2 | levels_3) != 0; }

#if FIELDS
#define has_two_minimums (minimums_field != 0)
#else
#define has_two_minimums false
#endif

uint look_up(uint codes) {
  let shifts = uint4(0, 8, 16, 24);
  let code = uint4(codes) >> shifts & 15;
  let table = select(code < 8, select(code < 4, uint4(levels_0), uint4(levels_1)),
                     select(code < 12, uint4(levels_2), uint4(levels_3)));
  let levels = (table >> 8 * (code % 4) & 0xFF) << shifts;
  return levels.x | levels.y | levels.z | levels.w;
}

// A driver may narrow by cutting bits off. Where a group has only four values, those errors do not average
// out.
float4 nearest(float4 values) {
  return has_two_minimums ? asfloat(asuint(values) + 0x1000 & ~0x1FFF) : values;
}

// 32 columns of one row, as they are stored.
struct Unit {
  uint4 low[8];
  uint2 high;
  uint4 of_groups;
  uint of_block;
  uint place;    // in a block of eight units
  uint nothing;  // a 0 that the compiler cannot see: with one constant in a register, a mask and an OR fuse

  // Four bytes, less `less`. Setting a float's low bits is several times quicker than converting an integer.
  float4 floats_of(uint bytes, float less) {
    let bits = uint4(bytes, bytes, bytes >> 16, bytes >> 16) & uint4(0xFF, 0xFF00, 0xFF, 0xFF00);
    let bases = float4(8388608, 32768, 8388608, 32768);
    return asfloat(bits | (asuint(bases) + nothing)) - (bases + less);
  }

  // Of columns 4q to 4q + 3, a byte each.
  uint codes(uint q) {
    if (low_bits == 8)
      return low[q / 4][q % 4];
    var found = low[0][q / 2] >> 4 * (q % 2) & 0x0F0F0F0F;
    if (high_bits == 1)
      found |= (high.x >> q & 0x01010101) << 4;
    if (high_bits == 2)
      found |= (high[q / 4] >> 2 * (q % 4) & 0x03030303) << 4;
    return has_signed_codes() ? look_up(found) : found;
  }

  uint signed_levels(uint q) {
    return zero == 0 ? codes(q) : ((codes(q) | sign_bits) - zero * 0x01010101) ^ sign_bits;
  }

  // Of a float format, the values themselves.
  float4 levels(uint q) {
    if (low_bits == 32)
      return asfloat(low[q]);
    if (is_quantised())
      return has_signed_codes() ? floats_of(codes(q) ^ sign_bits, 128) : floats_of(codes(q), zero);
    let pairs = q % 2 == 0 ? low[q / 2].xy : low[q / 2].zw;
    return is_bf16 ? asfloat(uint4(pairs.x << 16, pairs.x, pairs.y << 16, pairs.y) & 0xFFFF0000)
                   : widen(pairs);
  }

  // A value is its level times x plus z, or in the last 16 columns times y plus w.
  float4 scales() {
#if FIELDS
    return asfloat(of_groups);
#else
    if (!is_quantised())
      return float4(1, 1, 0, 0);
    let block = unpackHalf2x16ToFloat(of_block);
    if (group_scales == six_bit_pairs) {
      let byte = (place < 4 ? of_groups.y : of_groups.z) >> 8 * (place % 4);
      let minimum = (byte >> 6 & 3) | (of_groups.w >> 4 * place & 15) << 2;
      let both = floats_of(byte & 63 | minimum << 8, 0).xy * block;
      return float4(both.xx, -both.yy);
    }
    if (group_scales != signed_bytes)
      return float4(block.xx, has_minimum ? block.yy : 0);
    let pairs = place < 4 ? of_groups.xy : of_groups.zw;
    return float4(
        floats_of((place % 4 < 2 ? pairs.x : pairs.y) >> 16 * (place % 2) ^ sign_bits, 128).xy * block.x, 0,
        0);
#endif
  }

  float4 values(uint q, float4 scale) {
    if (!is_quantised())
      return levels(q);
    let scaled = levels(q) * (q < 4 ? scale.x : scale.y);
    return has_minimum || has_two_minimums ? scaled + (q < 4 ? scale.z : scale.w) : scaled;
  }

  // Columns 8i to 8i + 7.
  uint4 halves(uint i, float4 scale) {
    if (low_bits == 16 && !is_bf16)
      return low[i];
    return uint4(narrow(nearest(values(2 * i, scale))), narrow(nearest(values(2 * i + 1, scale))));
  }
}

#if FIELDS
#include "fields.slang"
#else
#include "planes.slang"
#endif
