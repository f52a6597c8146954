// Rows of activations in F16, as halves.slang lays them out. A workgroup has one.
#include "across.slang"
#include "halves.slang"

struct Job {
  Grid grid;
  uint first_row, columns;
  Operand<2> x;
  Result y;
}
JOB(Job);

float4 load(uint row, uint column) {
  return job.x.four(row * job.columns + column, int(job.columns - column), job.columns % 4 == 0);
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let row = job.first_row + group;
  float4 own = 0;
  for (uint column = 8 * thread; column < job.columns; column += 8 * 128)
    own = max(own, max(abs(load(row, column)), abs(load(row, column + 4))));
  let largest = max_across(max(max(own.x, own.y), max(own.z, own.w)), thread);
  // A power of two, which rounds nothing. It brings the largest to between 2^13 and 2^14.
  let exponent = clamp(asuint(largest) >> 23, 14, 254) - 13;
  let inverse = asfloat((254 - exponent) << 23);
  let start = row * half_row_words(job.columns);
  for (uint quad = thread; quad < half_row_scale(job.columns) / 4; quad += 128)
    job.y.set_quad(start / 4 + quad,
                   uint4(narrow(load(row, 8 * quad) * inverse), narrow(load(row, 8 * quad + 4) * inverse)));
  if (thread == 0)
    job.y.set_word(start + half_row_scale(job.columns), exponent << 23);
}
