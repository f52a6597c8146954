// Lists an expert product's results so that each tile has one expert. One workgroup does it all. No result
// depends on its place, so they may come in any order.
#include "launch.slang"

struct Job {
  Grid grid;
  uint count, experts, tile, places;
  Operand<2> picks;
  Result order;
}
JOB(Job);

groupshared Atomic<uint> next[1024];
groupshared Atomic<uint> taken;

void leave_out(uint first, uint end, uint step) {
  for (uint place = first; place < end; place += step) job.order.set_word(place, absent);
}

KERNEL void main(uint thread: SV_GroupIndex) {
  for (uint expert = thread; expert < job.experts; expert += 128) next[expert].store(0);
  if (thread == 0)
    taken.store(0);
  meet();
  for (uint row = thread; row < job.count; row += 128) next[job.picks.word(row)].add(1);
  meet();
  for (uint expert = thread; expert < job.experts; expert += 128) {
    let count = next[expert].load();
    let room = divide_up(count, job.tile) * job.tile;
    let first = taken.add(room);
    next[expert].store(first);
    leave_out(first + count, first + room, 1);
  }
  meet();
  for (uint row = thread; row < job.count; row += 128)
    job.order.set_word(next[job.picks.word(row)].add(1), row);
  leave_out(taken.load() + thread, job.places, 128);
}
