// From each row, the values at its own indices.
#include "launch.slang"

struct Job {
  Grid grid;
  Range items;
  uint columns, count;
  Operand<0> x;
  Operand<1> indices;
  Result y;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (find_item(job.grid, job.items, id, thread, item))
    job.y.set_word(item, job.x.word(item / job.count * job.columns + job.indices.word(item)));
}
