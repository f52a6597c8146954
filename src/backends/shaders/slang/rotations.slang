// The cosine and sine of each position times each frequency.
#include "functions.slang"

struct Job {
  Grid grid;
  Range items;
  uint pairs;
  Operand<1> rates;  // in turns, as cosine_and_sine takes them
  Operand<2> positions;
  Result y;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let pair = item % job.pairs;
  let point = cosine_and_sine(int(job.positions.word(item / job.pairs)),
                              uint2(job.rates.word(2 * pair), job.rates.word(2 * pair + 1)));
  job.y.set(2 * item, point.x);
  job.y.set(2 * item + 1, point.y);
}
