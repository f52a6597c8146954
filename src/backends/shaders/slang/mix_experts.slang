// Sums a token's rows, weighted by the softmax of the logits that it picks. A thread has one column.
#include "functions.slang"

struct Job {
  Grid grid;
  Range items;
  uint columns, count, experts;
  Operand<0> x;
  Operand<1> residual;
  Operand<2> logits, picks;
  Result y;
}
JOB(Job);

float logit_of(uint token, uint i) {
  return job.logits.number(token * job.experts + job.picks.word(token * job.count + i));
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let token = item / job.columns;
  float highest = logit_of(token, 0), total = 0, sum = 0;
  for (uint i = 1; i < job.count; ++i) highest = max(highest, logit_of(token, i));
  for (uint i = 0; i < job.count; ++i) {
    let weight = quick_exp(logit_of(token, i) - highest);
    total += weight;
    sum += weight * job.x.number((token * job.count + i) * job.columns + item % job.columns);
  }
  job.y.set(item, sum / total + (job.residual.given() ? job.residual.number(item) : 0));
}
