// Ends a band of a tile's sums that lies in shared memory, a row of `width` runs of four for each token.
// The kernel first defines `job`, endings_at_once, and four_sums(token, run).
#pragma once

void finish_band(uint2 corner, uint tokens, uint width, uint sharer, uint sharers) {
  [loop]
  for (uint first = sharer; first < tokens * width; first += endings_at_once * sharers) {
    Ending endings[4];
    float scales[4];
    [unroll]
    for (uint i = 0; i < endings_at_once; ++i) {
      let token = corner.x + first / width + i * sharers / width;
      endings[i] = job.fetch_ending(token, corner.y + sharer % width * 4);
      scales[i] = job.scale_of_halves(token);
    }
    [unroll]
    for (uint i = 0; i < endings_at_once; ++i)
      job.finish(endings[i], four_sums(first / width + i * sharers / width, sharer % width) * scales[i]);
  }
}
