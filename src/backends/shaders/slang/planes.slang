// Reads a plain format's unit: packing.h has the layout.
#pragma once

// One row of a matrix. Places are in quads.
struct WeightRow {
  Operand<0> matrix;
  uint codes, high, of_groups, of_blocks;
  uint lane;

  __init(Operand<0> packed, Operand<1> codebook, uint units, uint row) {
    let blocks = group_scales == 0 ? units : units / 8;
    let code_quads = units * low_bits * 2;
    let high_quads = units * high_bits * 2;
    let group_quads = group_scales == 0 ? 0 : blocks * 8;
    let block_quads = !is_quantised() || group_scales == six_bit_pairs ? 0
                      : has_minimum                                    ? 2 * blocks
                                                                       : blocks;
    matrix = packed;
    codes = row / 8 * (code_quads + high_quads + group_quads + block_quads);
    high = codes + code_quads;
    of_groups = high + high_quads;
    of_blocks = of_groups + group_quads;
    lane = row % 8;
  }

  // `block` is unit / 8. A caller that knows neighbours to share one saves loading its scales again.
  Unit load(uint unit, uint block) {
    Unit found = {};
    found.place = unit % 8;
    found.nothing = matrix.origin % 4;
    UNROLLED(i, low_bits / 4, 8)
    found.low[i] = matrix.quad(codes + (unit * (low_bits / 4) + i) * 8 + lane);
    UNROLLED(i, high_bits, 2)
    found.high[i] = matrix.word(4 * high + (unit * high_bits + i) * 8 + lane);
    if (group_scales != 0)
      found.of_groups = matrix.quad(of_groups + block * 8 + lane);
    if (group_scales == six_bit_pairs) {
      found.of_block = found.of_groups.x;
    } else if (has_minimum) {
      found.of_block = matrix.word(4 * of_blocks + unit * 8 + lane);
    } else if (is_quantised()) {
      found.of_block =
          matrix.word(4 * (of_blocks + (group_scales == 0 ? unit : block)) + lane / 2) >> 16 * (lane % 2);
    }
    return found;
  }

  Unit load(uint unit) { return load(unit, unit / 8); }
}
