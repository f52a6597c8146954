// Many tokens, in F16, times a weight, on cooperative matrices. While one slice of the tile is multiplied,
// the next is on its way into registers.
#include "fragments.slang"
#include "product.slang"

// Four subgroups form a square. Each has this many matrices down the tokens, and across the weight's rows.
[[vk::constant_id(11)]]
const uint fragments_down = 4;
[[vk::constant_id(12)]]
const uint fragments_across = 4;
[[vk::constant_id(13)]]
const uint depth = 1;  // units in a slice: it divides a row's
[[vk::constant_id(14)]]
const uint endings_at_once = 4;
JOB(Product);

static const uint lanes = threads / 4;
static const uint tile_tokens = 2 * fragments_down * fragment_m;
static const uint tile_rows = 2 * fragments_across * fragment_n;
static const uint line = 4 * depth + 1;  // in quads: odd, so that lines start in different banks
groupshared uint4 slice[(tile_rows + tile_tokens) * line];

// A thread's share of a slice.
struct Share {
  Unit weights[4];
  uint4 inputs[8];
}
static const uint weight_loads = (tile_rows * depth + threads - 1) / threads;
static const uint input_loads = (tile_tokens * depth * 4 + threads - 1) / threads;

bool is_spare(uint item, uint items) { return items % threads != 0 && item >= items; }

// Past the end, it loads the last unit again.
void load_share(Operand<0> weight, uint2 corner, uint first_unit, uint thread, inout Share share) {
  let last = job.units() - 1;
  [unroll]
  for (uint i = 0; i < weight_loads; ++i) {
    let item = i * threads + thread;
    if (is_spare(item, tile_rows * depth))
      continue;
    share.weights[i] =
        job.weight_row(weight, corner.y + item % tile_rows).load(min(first_unit + item / tile_rows, last));
  }
  [unroll]
  for (uint i = 0; i < input_loads; ++i) {
    let token = job.input_row(corner.x + (i * threads + thread) / (4 * depth));
    let unit = first_unit + thread % (4 * depth) / 4;
    share.inputs[i] =
        job.x.quad(token * (half_row_words(job.columns) / 4) + 4 * min(unit, last) + thread % 4);
  }
}

void store_share(uint thread, Share share) {
  [unroll]
  for (uint i = 0; i < weight_loads; ++i) {
    let item = i * threads + thread;
    if (is_spare(item, tile_rows * depth))
      continue;
    let scale = share.weights[i].scales();
    [unroll]
    for (uint quad = 0; quad < 4; ++quad)
      slice[item % tile_rows * line + item / tile_rows * 4 + quad] = share.weights[i].halves(quad, scale);
  }
  [unroll]
  for (uint i = 0; i < input_loads; ++i) {
    if (is_spare(i * threads + thread, tile_tokens * depth * 4))
      continue;
    slice[(tile_rows + i * threads / (4 * depth) + thread / (4 * depth)) * line + thread % (4 * depth)] =
        share.inputs[i];
  }
}

static const uint band_width = fragments_across * fragment_n / 4;
uint band_start() { return subgroup_index() * fragment_m * (band_width + 1); }
float4 four_sums(uint token, uint run) {
  return asfloat(slice[band_start() + token * (band_width + 1) + run]);
}
#include "band.slang"

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  ROUND_TO_NEAREST;
  uint group;
  if (!job.grid.find(id, group))
    return;
  let corner = job.corner(group, tile_tokens, tile_rows);
  Operand<0> weight;
  if (!job.find_weight(corner.x, thread, weight))
    return;
  let own_token = subgroup_index() / 2 * fragments_down * fragment_m;
  let own_row = subgroup_index() % 2 * fragments_across * fragment_n;
  Sums sums[fragments_down * fragments_across];
  [unroll]
  for (uint i = 0; i < fragments_down * fragments_across; ++i) sums[i] = Sums(0.0);

  Share share = {};
  load_share(weight, corner, 0, thread, share);
  [loop]
  for (uint unit = 0; unit < job.units(); unit += depth) {
    store_share(thread, share);
    load_share(weight, corner, unit + depth, thread, share);
    meet();
    STEPS for (uint quad = 0; quad < 4 * depth; quad += fragment_k / 8) {
      Right weights[fragments_across];
      [unroll]
      for (uint i = 0; i < fragments_across; ++i)
        weights[i] = Right.Load<by_columns>(slice, (own_row + i * fragment_n) * line + quad, line);
      [unroll]
      for (uint j = 0; j < fragments_down; ++j) {
        let x = Left.Load<by_rows>(slice, (tile_rows + own_token + j * fragment_m) * line + quad, line);
        [unroll]
        for (uint i = 0; i < fragments_across; ++i)
          sums[j * fragments_across + i] =
              coopMatMulAdd<float, false>(x, weights[i], sums[j * fragments_across + i]);
      }
    }
    meet();
  }

  // Which lane holds which sum is the device's secret, so they pass through shared memory, a band at a time.
  [loop]
  for (uint j = 0; j < fragments_down; ++j) {
    [unroll]
    for (uint band = 0; band < fragments_down; ++band) {
      if (band != j)
        continue;
      [unroll]
      for (uint i = 0; i < fragments_across; ++i)
        sums[band * fragments_across + i].Store<by_rows>(slice, band_start() + i * fragment_n / 4,
                                                         band_width + 1);
    }
    meet_subgroup();
    finish_band(corner + uint2(own_token + j * fragment_m, own_row), fragment_m, band_width,
                WaveGetLaneIndex(), lanes);
    meet_subgroup();
  }
}
