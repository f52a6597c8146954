// Many tokens times a weight, which is decoded into shared memory once for a tile of them. With F16, a tile
// takes half the room, so a whole unit fits at once.
#include "tile.slang"

[[vk::constant_id(12)]]
const bool aligned = true;

#if F16
typealias Four = half4;
static const uint depth = 8;  // runs of four columns
Four four_of(float4 values) { return half4(nearest_f16(values)); }
#else
typealias Four = float4;
static const uint depth = 4;
Four four_of(float4 values) { return values; }
#endif
groupshared Four weights[depth][row_places];
groupshared Four inputs[depth][64 + 2];

// A thread loads the same run of several tokens.
uint input_loads() { return tile_tokens() * depth / 128; }
uint loaded_token(uint thread, uint i) { return (thread + 128 * i) / depth; }

void load_inputs(uint first_token, uint first_column, uint thread, inout Four x[4]) {
  let column = first_column + 4 * (thread % depth);
  UNROLLED(i, input_loads(), 4) {
    let token = job.input_row(first_token + loaded_token(thread, i));
#if F16
    let word = token * half_row_words(job.columns) + column / 2;
    x[i] = half4(widen(uint2(job.x.word(word), job.x.word(word + 1))));
#else
    x[i] = job.x.four(token * job.columns + column, int(job.columns - column), aligned);
#endif
  }
}

void multiply_staged(uint thread, inout float sums[8][8]) {
  [loop]
  for (uint q = 0; q < depth; ++q) {
    Four w[8];
    UNROLLED(i, reach, 8) w[i] = weights[q][place_of_row(own_row(thread, i))];
    UNROLLED(j, reach, 8) {
      let x = inputs[q][own_token(thread, j)];
      [ForceUnroll]
      for (uint k = 0; k < 4; ++k) {
        UNROLLED(i, reach, 8) sums[j][i] = fma(float(w[i][k]), float(x[k]), sums[j][i]);
      }
    }
  }
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let corner = job.corner(group, tile_tokens(), tile_rows());
  Operand<0> weight;
  if (!job.find_weight(corner.x, thread, weight))
    return;
  let row = job.weight_row(weight, corner.y + thread % tile_rows());
  let units = job.units();
  float sums[8][8] = {};
  var next = row.load(0);
  Four x[4] = {};
  load_inputs(corner.x, 0, thread, x);
  [loop]
  for (uint unit = 0; unit < units; ++unit) {
    let now = next;
    let scale = now.scales();
    next = row.load(min(unit + 1, units - 1));
    [ForceUnroll]
    for (uint first = 0; first < 8; first += depth) {
      if (thread < tile_rows()) {
        UNROLLED(q, depth, depth)
        weights[q][place_of_row(thread)] = four_of(now.values(first + q, scale));
      }
      UNROLLED(i, input_loads(), 4) inputs[thread % depth][loaded_token(thread, i)] = x[i];
      meet();
      let column = 32 * unit + 4 * (first + depth);
      if (column < 32 * units)
        load_inputs(corner.x, column, thread, x);
      multiply_staged(thread, sums);
      meet();
    }
  }
  finish_tile(corner, thread, sums, depth == 8);
}
