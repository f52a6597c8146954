// Reads a format that is not plain from its file's own fields, into a unit of signed bytes. It follows
// quant/fields.h, and packing.cpp gives its constants.
#pragma once

// Each of these is a Field.
[[vk::constant_id(15)]]
const uint low_field = 0;
[[vk::constant_id(16)]]
const uint high_field = 0;
[[vk::constant_id(17)]]
const uint signs_field = 0;
[[vk::constant_id(18)]]
const uint scales_field = 0;
[[vk::constant_id(19)]]
const uint scales_high_field = 0;
[[vk::constant_id(20)]]
const uint minimums_field = 0;
[[vk::constant_id(21)]]
const uint block_scale_field = 0;
[[vk::constant_id(22)]]
const uint block_minimum_field = 0;

[[vk::constant_id(23)]]
const uint coding = 0;
[[vk::constant_id(24)]]
const uint code_zero = 0;
[[vk::constant_id(25)]]
const uint scaling = 0;
[[vk::constant_id(26)]]
const uint scale_number = 0;  // the zero of integers, or the divisor of odd numbers
[[vk::constant_id(27)]]
const uint block_units = 8;
[[vk::constant_id(28)]]
const uint block_bytes = 0;

static const uint doubled = 1, by_table = 2, by_trits = 3, by_grid = 4;
static const uint integers = 3, odd = 4, e8m0 = 5, e4m3 = 6;
static const uint ones = 0x01010101;

// A BitField, the size of its words, and the values that share an item. Most are held as powers of two.
struct Field {
  uint packed;

  uint offset() { return packed & 255; }
  uint bits() { return packed >> 8 & 31; }
  uint run() { return packed >> 18 & 7; }
  uint word_bytes() { return (packed >> 27 & 3) + 1; }
  uint values() { return packed >> 29; }

  uint bit_of(uint item) {
    let layers = packed >> 21 & 3;
    let layer = item >> run();
    return (packed >> 13 & 31) + (item - (layer << run())) * 8 + (layer & (1 << layers) - 1) * bits() +
           (layer >> layers << (packed >> 23 & 15));
  }
}

struct Block {
  Operand<0> matrix;
  Operand<1> codebook;
  uint start;  // in words
  uint lane;

  uint word(uint offset) { return matrix.word(start + 2 * offset + lane); }

  // An item, and those after it in its word.
  uint from(Field field, uint item) {
    let bit = field.bit_of(item);
    if (field.word_bytes() == 4)
      return word(field.offset() + bit / 32 * 4) >> bit % 32;
    let byte = lane * field.word_bytes();
    return matrix.word(start + 2 * field.offset() + byte / 4) >> byte % 4 * 8 + bit;
  }

  uint item(uint field, uint index) {
    let bits = Field(field).bits();
    if (bits == 0)
      return 0;
    return from(Field(field), index) & (1 << bits) - 1;
  }

  // The item of a column, with the bits of a second field above it.
  uint of_column(uint low, uint high, uint column) {
    let index = column >> Field(low).values();
    return item(low, index) | item(high, index) << Field(low).bits();
  }

  uint spread(uint bits) { return (bits & 15) * 0x00204081 & ones; }

  // Four neighbouring items, a byte each.
  uint four(Field field, uint column) {
    if (field.bits() == 0)
      return 0;
    let found = from(field, column);
    if (field.run() > 0)
      return found & ((1 << field.bits()) - 1) * ones;
    if (field.bits() == 1)
      return spread(found);
    let twice = found & 0xFF | (found & 0xFF) << 12;
    return (twice | twice << 6) & 3 * ones;
  }

  uint trits(uint column) {
    let found = word(select(column < 160, column % 32, select(column < 240, 32 + column % 16, 48)));
    let digit = select(column < 160, column / 32, select(column < 240, column / 16 - 10, column / 4 - 60));
    let power = select(digit == 4, 81, 0x1B090301 >> 8 * (digit % 4) & 0xFF);
    let tripled = ((uint2(found, found >> 8) & 0x00FF00FF) * power & 0x00FF00FF) * 3;
    return tripled.x >> 8 & 0x00FF00FF | tripled.y & 0xFF00FF00;
  }

  // With 128 added.
  uint2 from_grid(uint column) {
    let first = codebook.word(of_column(low_field, high_field, column));
    uint2 levels;
    if (Field(low_field).values() == 2) {
      levels = uint2(first, codebook.word(of_column(low_field, high_field, column + 4))) | sign_bits;
    } else {
      let known = (uint3(levels_0 ^ sign_bits) >> uint3(0, 8, 16)) & 0xFF;
      let digits = uint2(first, first >> 4) & 3 * ones;
      levels = known.x * ones + digits * (known.y - known.x) +
               (digits >> 1 & ones) * (known.z + known.x - 2 * known.y);
    }
    var signs = of_column(signs_field, 0, column);
    if (Field(signs_field).bits() == 1)
      return levels - signs * 2 * ones;
    if (Field(signs_field).bits() == 7)
      signs |= countbits(signs) << 7;
    let negated = uint2(spread(signs), spread(signs >> 4));
    return (levels ^ negated * 255) + negated;
  }

  // The levels of eight columns, as signed bytes.
  uint2 eight(uint column) {
    if (coding == by_grid)
      return from_grid(column) ^ sign_bits;
    uint2 codes;
    [ForceUnroll]
    for (uint i = 0; i < 2; ++i) {
      if (coding == by_trits)
        codes[i] = trits(column + 4 * i);
      else
        codes[i] = four(Field(low_field), column + 4 * i) | four(Field(high_field), column + 4 * i)
                                                                << Field(low_field).bits();
    }
    if (coding == by_table)
      return uint2(look_up(codes.x), look_up(codes.y));
    return ((codes * (coding == doubled ? 2 : 1) | sign_bits) - code_zero * ones) ^ sign_bits;
  }

  // The block's scale and minimum.
  float2 factors() {
    var both = item(block_scale_field, 0) | item(block_minimum_field, 0) << 16;
    if (Field(block_scale_field).bits() == 4)
      both |= item(block_scale_field, 1) << 4 | item(block_scale_field, 2) << 8 |
              item(block_scale_field, 3) << 12;
    return unpackHalf2x16ToFloat(both);
  }

  float scale(float whole, uint column) {
    let number = of_column(scales_field, scales_high_field, column);
    if (scaling == integers)
      return whole * float(int(number - scale_number));
    if (scaling == odd)
      return whole * float(2 * number + 1) * asfloat(127 - firstbithigh(scale_number | 1) << 23);
    if (scaling == e8m0)
      return asfloat(select(number < 2, number + 1 << 21, number - 1 << 23));
    if (scaling != e4m3)
      return whole;
    let size = select(number == 0x7F, 0, number & 0x7F);
    return select(size < 8, float(size) / 1024, asfloat((size << 20) + (119 << 23)));
  }
}

struct WeightRow {
  Block first;

  __init(Operand<0> packed, Operand<1> codebook, uint units, uint row) {
    let panel_quads = divide_up(units / block_units * block_bytes, 2);
    first = { packed, codebook, row / 8 * 4 * panel_quads, row % 8 };
  }

  Unit load(uint unit) {
    var block = first;
    block.start += unit / block_units * 2 * block_bytes;
    let column = unit % block_units * 32;
    Unit found = {};
    found.nothing = block.matrix.origin % 4;
    [ForceUnroll]
    for (uint i = 0; i < 2; ++i)
      found.low[i] = uint4(block.eight(column + 16 * i), block.eight(column + 16 * i + 8));
    let factors = block.factors();
    let minimums =
        uint2(block.of_column(minimums_field, 0, column), block.of_column(minimums_field, 0, column + 16));
    found.of_groups = asuint(float4(block.scale(factors.x, column), block.scale(factors.x, column + 16),
                                    -factors.y * float2(minimums)));
    return found;
  }

  Unit load(uint unit, uint block) { return load(unit); }
}
