// Attention on cooperative matrices. A subgroup has one matrix's height of queries. Which lane holds which
// number is the device's secret, so the softmax goes through shared memory, where some lanes share each row.
#include "fragments.slang"
[[vk::constant_id(3)]]
const uint width = 16;
static const uint tile_rows = 4 * fragment_m;
static const uint block_keys = 32;
#include "attention_blocks.slang"

static const uint score_line = block_keys / 4 + 1;
static const uint weight_line = block_keys / 8 + 1;
groupshared float4 scores[tile_rows * score_line];
groupshared uint4 weights[tile_rows * weight_line];

static const uint sharers = threads / tile_rows;
static const uint query_count = 8 * width / fragment_k;
static const uint sum_count = 8 * width / fragment_n;

// A matrix whose rows each repeat what that row's lanes give.
Sums spread(float own, uint first_row, uint row, uint sharer) {
  meet_subgroup();
  for (uint run = sharer; run < fragment_n / 4; run += sharers) scores[row * score_line + run] = own;
  meet_subgroup();
  return Sums.Load<by_rows>(scores, first_row * score_line, score_line);
}

float4 masked_scores(Sight sight, int first, uint row, uint run) {
  let positions = first + 4 * int(run) + int4(0, 1, 2, 3);
  let products = scores[row * score_line + run];
  return select(
      and(positions >= sight.first, positions <= sight.last),
      float4(score_of(products.x), score_of(products.y), score_of(products.z), score_of(products.w)),
      float4(unseen));
}

float4 weights_of(float4 x, float highest) {
  return float4(weight_of(x.x, highest), weight_of(x.y, highest), weight_of(x.z, highest),
                weight_of(x.w, highest));
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  ROUND_TO_NEAREST;
  uint group;
  if (!job.grid.find(id, group))
    return;
  let tile = Tile(group, tile_rows);
  let first_row = subgroup_index() * fragment_m;
  let row = first_row + WaveGetLaneIndex() % fragment_m;
  let sharer = WaveGetLaneIndex() / fragment_m;
  tile.find_sights(thread);
  stage_queries(tile, thread);
  meet();
  Left queries[query_count];
  [unroll]
  for (uint k = 0; k < query_count; ++k)
    queries[k] = Left.Load<by_rows>(block, first_row * line + k * fragment_k / 8, line);
  Sums sums[sum_count];
  [unroll]
  for (uint n = 0; n < sum_count; ++n) sums[n] = Sums(0.0);

  float highest = tile.sink(row);
  float total = highest != unseen && sharer == 0 ? 1 : 0;
  Range stretch = { 0, 0 };
  Sight all;
  while (tile.next_stretch(stretch, all, thread)) {
    Sight sight = { 0, -1, 0 };
    if (stretch.has(row))
      sight = sights[row];
    for (int first = all.first & -int(block_keys); first <= all.last; first += int(block_keys)) {
      meet();
      stage_block(tile, all, first, thread);
      meet();
      STEPS for (uint key = 0; key < block_keys; key += fragment_n) {
        var products = Sums(0.0);
        [unroll]
        for (uint k = 0; k < query_count; ++k)
          products = coopMatMulAdd<float, false>(
              queries[k], Right.Load<by_columns>(block, key * line + k * fragment_k / 8, line), products);
        products.Store<by_rows>(scores, first_row * score_line + key / 4, score_line);
      }
      meet_subgroup();
      float4 best = highest;
      [unroll]
      for (uint run = 0; run < block_keys / 4; ++run) best = max(best, masked_scores(sight, first, row, run));
      let higher = max(max(best.x, best.y), max(best.z, best.w));
      let shrink = weight_of(highest, higher);
      highest = higher;
      total *= shrink;
      for (uint quad = sharer; quad < block_keys / 8; quad += sharers) {
        let low = weights_of(masked_scores(sight, first, row, 2 * quad), highest);
        let high = weights_of(masked_scores(sight, first, row, 2 * quad + 1), highest);
        total += dot(low + high, float4(1));
        weights[row * weight_line + quad] = uint4(narrow(low), narrow(high));
      }
      let shrinks = spread(shrink, first_row, row, sharer);
      [unroll]
      for (uint n = 0; n < sum_count; ++n) sums[n] = sums[n] * shrinks;
      STEPS for (uint key = 0; key < block_keys; key += fragment_k) {
        let weight = Left.Load<by_rows>(weights, first_row * weight_line + key / 8, weight_line);
        [unroll]
        for (uint n = 0; n < sum_count; ++n)
          sums[n] = coopMatMulAdd<float, false>(
              weight, Right.Load<by_rows>(block, first_value + key * line + n * fragment_n / 8, line),
              sums[n]);
      }
    }
  }

  meet_subgroup();
  scores[row * score_line + sharer] = total;
  meet_subgroup();
  total = 0;
  for (uint other = 0; other < sharers; ++other) total += scores[row * score_line + other].x;
  [unroll]
  for (uint n = 0; n < sum_count; ++n) {
    meet_subgroup();
    sums[n].Store<by_rows>(scores, first_row * score_line, score_line);
    meet_subgroup();
    for (uint run = sharer; run < fragment_n / 4; run += sharers)
      tile.store(row, n * fragment_n + 4 * run, scores[row * score_line + run] * inverse_of(total));
  }
}
