// Many tokens, in bytes, times a quantised weight.
#include "integer_product.slang"
#include "tile.slang"

groupshared Integers weights[row_places];
groupshared Integers inputs[64];

Integers load_input(uint token, uint unit) { return load_integers(job.x, token * job.units() + unit); }

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let corner = job.corner(group, tile_tokens(), tile_rows());
  Operand<0> weight;
  if (!job.find_weight(corner.x, thread, weight))
    return;
  let row = job.weight_row(weight, corner.y + thread % tile_rows());
  let token = job.input_row(corner.x + thread % tile_tokens());
  float sums[8][8] = {};
  var next = row.load(0);
  var next_input = load_input(token, 0);
  [loop]
  for (uint unit = 1; unit <= job.units(); ++unit) {
    if (thread < tile_rows())
      weights[place_of_row(thread)] = integers_of(next);
    if (thread < tile_tokens())
      inputs[thread] = next_input;
    meet();
    if (unit < job.units()) {
      next = row.load(unit);
      next_input = load_input(token, unit);
    }
    UNROLLED(four, reach / 4, 2) {
      let run = 4 * four;
      Integers w[4];
      [ForceUnroll]
      for (uint i = 0; i < 4; ++i) w[i] = weights[place_of_row(own_row(thread, run + i))];
      UNROLLED(j, reach, 8) {
        let x = inputs[own_token(thread, j)];
        [ForceUnroll]
        for (uint i = 0; i < 4; ++i) sums[j][run + i] = add_product(sums[j][run + i], w[i], x);
      }
    }
    meet();
  }
  finish_tile(corner, thread, sums, false);
}
