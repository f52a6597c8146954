// Attention for up to four queries, with any head size up to 512. A thread scores one key of a block; then it
// sums one quad of every so-manyth value.
#include "across.slang"
#include "attention.slang"

[[vk::constant_id(3)]]
const uint tile_rows = 1;
[[vk::constant_id(4)]]
const uint known_width = 16;  // of a head, in quads; if 0, the job tells
[[vk::constant_id(5)]]
const bool relative = false;

groupshared float4 queries[256];  // and at the end, the threads' sums
groupshared float4 weights[128];
groupshared uint slots[128];

[ForceInline]
uint width() { return known_width != 0 ? known_width : job.cells.width(); }

float relative_score(Tile tile, uint row, uint position) {
  let distance = job.length - 1 - tile.token(row) % job.length + position;
  float score = 0;
  for (uint column = 0; column < job.cells.head_size; column += 4) {
    score += dot(tile.four_of(job.position_queries, tile.query(row), column),
                 tile.four_of(job.position_keys, distance * job.heads + tile.head(row), column));
  }
  return score;
}

// Loads are made eight at a time, ahead of their use.
float4 products_with_key(uint kv_head, uint slot) {
  float4 products = 0;
  for (uint first = 0; first < width(); first += 8) {
    uint4 key[8];
    UNROLLED(i, 8, 8) key[i] = key_quad(kv_head, slot, min(first + i, width() - 1));
    UNROLLED(i, 8, 8) {
      if (width() % 8 != 0 && first + i >= width())
        continue;
      UNROLLED(row, tile_rows, 4) {
        let place = 2 * (row * width() + first + i);
        products[row] += dot(widen(key[i].xy), queries[place]) + dot(widen(key[i].zw), queries[place + 1]);
      }
    }
  }
  return products;
}

void add_values(uint kv_head, uint count, uint thread, inout float4 sums[4][2]) {
  let sharers = 128 / width();
  let loads = known_width != 0 ? min(known_width, 8) : 8;
  for (uint first = thread / width(); first < count && thread < sharers * width(); first += loads * sharers) {
    uint4 value[8];
    UNROLLED(i, loads, 8)
    value[i] = value_quad(kv_head, slots[min(first + i * sharers, count - 1)], thread % width());
    UNROLLED(i, loads, 8) {
      if (first + i * sharers >= count)
        continue;
      let weight = weights[first + i * sharers];
      UNROLLED(row, tile_rows, 4) {
        sums[row][0] += weight[row] * widen(value[i].xy);
        sums[row][1] += weight[row] * widen(value[i].zw);
      }
    }
  }
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let tile = Tile(group, tile_rows);
  tile.find_sights(thread);
  for (uint i = thread; i < tile_rows * 2 * width(); i += 128)
    queries[i] = tile.four_of_query(i / (2 * width()), i % (2 * width()) * 4);
  meet();

  float4 highest = unseen;
  UNROLLED(row, tile_rows, 4) highest[row] = tile.sink(row);
  float4 totals = select(highest != unseen, float4(thread == 0 ? 1 : 0), float4(0));
  float4 sums[4][2] = {};
  Range stretch = { 0, 0 };
  Sight all;
  while (tile.next_stretch(stretch, all, thread)) {
    for (int first = all.first + int(128 * tile.split); first <= all.last; first += int(128 * job.splits)) {
      let position = first + int(thread);
      let slot = all.slot(min(position, all.last));
      let products = products_with_key(tile.kv_head, slot);
      float4 scores = unseen;
      UNROLLED(row, tile_rows, 4) {
        if (stretch.has(row) && sights[row].sees(position))
          scores[row] = score_of(products[row] + (relative ? relative_score(tile, row, position) : 0));
      }
      let higher = max(highest, across(true, scores, thread));
      float4 weight = 0;
      UNROLLED(row, tile_rows, 4) {
        let shrink = weight_of(highest[row], higher[row]);
        weight[row] = weight_of(scores[row], higher[row]);
        totals[row] = totals[row] * shrink + weight[row];
        sums[row][0] *= shrink;
        sums[row][1] *= shrink;
      }
      highest = higher;
      weights[thread] = weight;
      slots[thread] = slot;
      meet();
      add_values(tile.kv_head, min(all.last + 1 - first, 128), thread, sums);
    }
  }

  totals = across(false, totals, thread);
  UNROLLED(row, tile_rows, 4) {
    if (row > 0)
      meet();
    queries[2 * thread] = sums[row][0];
    queries[2 * thread + 1] = sums[row][1];
    meet();
    if (thread >= 2 * width() || row >= tile.rows)
      continue;
    float4 sum = 0;
    [loop]
    for (uint sharer = 0; sharer < 128 / width(); ++sharer) sum += queries[2 * sharer * width() + thread];
    if (job.splits == 1) {
      tile.store(row, 4 * thread, sum * inverse_of(totals[row]));
    } else {
      let part = (tile.query(row) * job.splits + tile.split) * (2 * width() + 1);
      job.y.set_quad(part + 1 + thread, asuint(sum));
      if (thread == 0)
        job.y.set_quad(part, asuint(float4(highest[row], totals[row], 0, 0)));
    }
  }
}
