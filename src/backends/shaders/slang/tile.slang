// A tile of results shared by 128 threads, 16 across the weight's rows and 8 down the tokens. A thread has
// `reach` tokens by `reach` rows, the rows in runs of four.
#pragma once
#include "product.slang"

[[vk::constant_id(11)]]
const uint reach = 8;  // or 4
JOB(Product);

uint tile_rows() { return 16 * reach; }
uint tile_tokens() { return 8 * reach; }

// Where a row of the tile lies in shared memory: neighbouring threads then read, and write, different banks.
static const uint row_places = 136;
uint place_of_row(uint row) { return row % 4 * 34 + row / 4; }
uint own_row(uint thread, uint i) { return i / 4 * 64 + thread % 16 * 4 + i % 4; }
uint own_token(uint thread, uint j) { return thread / 16 + 8 * j; }

// sums[j][i] is of token j and row i.
void finish_tile(uint2 corner, uint thread, float sums[8][8], bool of_halves) {
  // The copy lets the loop stay rolled, while the sums stay in registers.
  float4 runs[16];
  UNROLLED(run, reach * reach / 4, 16) {
    [ForceUnroll]
    for (uint i = 0; i < 4; ++i) runs[run][i] = sums[run % reach][run / reach % 2 * 4 + i];
  }
  [loop]
  for (uint run = 0; run < reach * reach / 4; ++run) {
    let token = corner.x + own_token(thread, run % reach);
    job.finish(token, corner.y + own_row(thread, run / reach * 4),
               runs[run] * (of_halves ? job.scale_of_halves(token) : 1));
  }
}
