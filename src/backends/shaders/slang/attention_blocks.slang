// Brings queries, keys and values into shared memory in F16, as rows that cooperative matrices can load.
// The kernel first defines tile_rows, block_keys, and width: a head's quads, padded to whole matrices.
#pragma once
#include "attention.slang"

static const uint line = width + 1;  // odd, so that lines start in different banks
static const uint first_value = block_keys * line;
// A block's keys and then its values; or at first the queries, which are no more.
groupshared uint4 block[2 * block_keys * line];

void stage_queries(Tile tile, uint thread) {
  for (uint i = thread; i < tile_rows * width; i += threads) {
    let column = i % width * 8;
    block[i / width * line + i % width] =
        uint4(narrow(within_f16(tile.four_of_query(i / width, column))),
              narrow(within_f16(tile.four_of_query(i / width, column + 4))));
  }
}

// `first` is a multiple of block_keys, so the block lies in one page. What is not seen becomes zeros.
void stage_block(Tile tile, Sight all, int first, uint thread) {
  let slot = all.slot(first);
  [unroll]
  for (uint start = 0; start < block_keys * width; start += threads) {
    let i = start + thread;
    if (block_keys * width % threads != 0 && i >= block_keys * width)
      continue;
    uint4 key = 0, value = 0;
    if (i / block_keys < job.cells.width() && all.sees(first + int(i % block_keys)))
      key = key_quad(tile.kv_head, slot + i % block_keys, i / block_keys);
    if (i % width < job.cells.width() && all.sees(first + int(i / width)))
      value = value_quad(tile.kv_head, slot + i / width, i % width);
    block[i % block_keys * line + i / block_keys] = key;
    block[first_value + i / width * line + i % width] = value;
  }
}
