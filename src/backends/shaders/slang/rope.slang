// Turns neighbouring pairs of each head. A thread has two pairs.
#include "cells.slang"
#include "launch.slang"

struct Job {
  Grid grid;
  Range items;
  uint heads, head_size, turned_columns;
  Operand<1> turns;
  Operand<2> x;
  Result y;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let row = item / divide_up(job.head_size, 4);
  let column = item % divide_up(job.head_size, 4) * 4;
  let left = int(job.head_size - column);
  let x = job.x.four(row * job.head_size + column, left, job.head_size % 4 == 0);
  let by =
      job.turns.four(row / job.heads * job.turned_columns + column, int(job.turned_columns - column), false);
  let y = select(column + uint4(0, 1, 2, 3) < job.turned_columns, turned(x, by), x);
  job.y.set_four(row * job.head_size + column, y, left, job.head_size % 4 == 0);
}
