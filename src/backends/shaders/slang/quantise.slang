// Activations in bytes. A thread has one unit.
#include "integers.slang"

struct Job {
  Grid grid;
  Range units;
  Operand<2> x;
  Result y;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint unit;
  if (!find_item(job.grid, job.units, id, thread, unit))
    return;
  float4 values[8];
  UNROLLED(q, 8, 8) values[q] = asfloat(job.x.quad(8 * unit + q));
  uint largest = 0;
  UNROLLED(q, 8, 8) largest = max(largest, largest_bits(values[q]));
  Integers found = { uint4(0), uint4(0), float4(asfloat(largest) / 127, 0, 0, 0) };
  [ForceUnroll]
  for (uint q = 0; q < 4; ++q) {
    found.first[q] = bytes_of(values[q], found.scales.x);
    found.last[q] = bytes_of(values[4 + q], found.scales.x);
  }
  found.scales.y = sum_of(found);
  job.y.set_quad(3 * unit, found.first);
  job.y.set_quad(3 * unit + 1, found.last);
  job.y.set_quad(3 * unit + 2, asuint(found.scales));
}
