// Rows of a weight in F16, padded to whole units. A workgroup has eight rows and sixteen units.
#include "weights.slang"

struct Job {
  Grid grid;
  Range rows;
  uint units;
  Operand<0> weight;
  Operand<1> codebook;
  Result y;  // starts with the range's first row
}
JOB(Job);

// Threads load along rows and store along columns.
groupshared uint4 turned[8][64 + 1];

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let across = divide_up(job.units, 16);
  let first_row = group / across * 8;
  let first_unit = group % across * 16;
  let unit = WeightRow(job.weight, job.codebook, job.units, job.rows.first + first_row + thread % 8)
                 .load(min(first_unit + thread / 8, job.units - 1));
  let scale = unit.scales();
  [unroll]
  for (uint i = 0; i < 4; ++i) turned[thread % 8][thread / 8 * 4 + i] = unit.halves(i, scale);
  meet();
  let quad = 4 * first_unit + thread % 64;
  [unroll]
  for (uint i = 0; i < 4; ++i) {
    let row = 2 * i + thread / 64;
    if (quad < 4 * job.units && first_row + row < job.rows.count)
      job.y.set_quad((first_row + row) * 4 * job.units + quad, turned[row][thread % 64]);
  }
}
