// A row for each place of a window; or the reverse, which sums what lands on each pixel. A thread has four
// channels of one result.
#include "launch.slang"
#include "window.slang"

[[vk::constant_id(1)]]
const bool reverse = false;

struct Job {
  Grid grid;
  Range items;
  WindowAxis down, across;
  uint channels;
  float fill;
  Operand<2> x;
  Result y;
}
JOB(Job);

// The place whose tap lies on this pixel. If there is none, it is not below `places`.
uint place_of(WindowAxis axis, uint pixel, uint tap) {
  let distance = int(pixel + axis.pad_before - tap * axis.dilation);
  return distance >= 0 && uint(distance) % axis.stride == 0 ? uint(distance) / axis.stride : axis.places;
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let cell = item / divide_up(job.channels, 4);
  let channel = item % divide_up(job.channels, 4) * 4;
  let left = int(job.channels - channel);
  let aligned = job.channels % 4 == 0;
  let taps = job.down.size * job.across.size;
  float4 found = job.fill;
  if (reverse) {
    let line = cell / job.across.extent;
    for (uint tap = 0; tap < taps; ++tap) {
      let y = place_of(job.down, line % job.down.extent, tap / job.across.size);
      let x = place_of(job.across, cell % job.across.extent, tap % job.across.size);
      let place = (line / job.down.extent * job.down.places + y) * job.across.places + x;
      if (y < job.down.places && x < job.across.places)
        found += job.x.four((place * taps + tap) * job.channels + channel, left, aligned);
    }
  } else {
    let line = cell / taps / job.across.places;
    let y = job.down.source(line % job.down.places, cell % taps / job.across.size);
    let x = job.across.source(cell / taps % job.across.places, cell % job.across.size);
    let pixel = (line / job.down.places * job.down.extent + y) * job.across.extent + x;
    if (y < job.down.extent && x < job.across.extent)
      found = job.x.four(pixel * job.channels + channel, left, aligned);
  }
  job.y.set_four(cell * job.channels + channel, found, left, aligned);
}
