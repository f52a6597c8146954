// Direct depthwise convolution. A thread has four channels of a few neighbouring results, which share each
// tap's load and, in the first-level cache, most of their inputs.
#include "epilogue.slang"
#include "window.slang"

[[vk::constant_id(1)]]
const uint run = 4;
[[vk::constant_id(2)]]
const bool aligned = true;
[[vk::constant_id(3)]]
const uint taps_at_once = 1;  // it divides the window's width

struct Job {
  Grid grid;
  Range items;
  WindowAxis down, across;
  Operand<0> filter;
  Operand<2> x;
  Epilogue epilogue;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let channels = job.epilogue.width;
  let channel = item % divide_up(channels, 4) * 4;
  let left = int(channels - channel);
  let runs = divide_up(job.across.places, run);
  let line = item / divide_up(channels, 4) / runs;
  let first = item / divide_up(channels, 4) % runs * run;
  float4 sums[4] = {};
  for (uint tap_down = 0; tap_down < job.down.size; ++tap_down) {
    let y = job.down.source(line % job.down.places, tap_down);
    if (y >= job.down.extent)
      continue;
    let start = (line / job.down.places * job.down.extent + y) * job.across.extent;
    for (uint first_tap = 0; first_tap < job.across.size; first_tap += taps_at_once) {
      [unroll]
      for (uint tap = 0; tap < taps_at_once; ++tap) {
        let weight = job.filter.four((tap_down * job.across.size + first_tap + tap) * channels + channel,
                                     left, aligned);
        UNROLLED(i, run, 4) {
          let x = job.across.source(first + i, first_tap + tap);
          sums[i] +=
              weight * job.x.four((start + x) * channels + channel,
                                  x < job.across.extent && first + i < job.across.places ? left : 0, aligned);
        }
      }
    }
  }
  [loop]
  for (uint place = first; place < min(first + run, job.across.places); ++place) {
    let row = line * job.across.places + place;
    job.epilogue.store(row, channel, job.epilogue.apply(job.epilogue.fetch(row, channel), sums[0], 1));
    UNROLLED(i, run - 1, 3) sums[i] = sums[i + 1];
  }
}
