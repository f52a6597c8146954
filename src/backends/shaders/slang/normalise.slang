// Norms and softmax. A workgroup has one row, of any length.
#include "across.slang"
#include "functions.slang"

struct Job {
  Grid grid;
  uint first_row, columns;
  float epsilon;
  Operand<0> gain;  // absent for softmax
  Operand<1> bias;  // given for a layer norm
  Operand<2> x;
  Result y;
}
JOB(Job);

float4 load<let slot : int>(Operand<slot> from, uint start, uint column) {
  return from.four(start + column, int(job.columns - column), job.columns % 4 == 0);
}
float4 unless_past(uint column, float4 values, float otherwise) {
  return select(column + uint4(0, 1, 2, 3) < job.columns, values, float4(otherwise));
}
float4 quick_exp(float4 x) { return float4(quick_exp(x.x), quick_exp(x.y), quick_exp(x.z), quick_exp(x.w)); }

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let start = (job.first_row + group) * job.columns;
  let is_softmax = !job.gain.given();
  float centre = 0;
  if (is_softmax || job.bias.given()) {
    let nothing = is_softmax ? -infinity : 0;
    float4 own = nothing;
    for (uint column = 4 * thread; column < job.columns; column += 512)
      own = combine(is_softmax, own, unless_past(column, load(job.x, start, column), nothing));
    own = combine(is_softmax, own, own.zwxy);
    centre = across(is_softmax, float4(combine(is_softmax, own, own.y).x, 0, 0, 0), thread).x;
    if (!is_softmax)
      centre /= float(job.columns);
  }
  float4 own = 0;
  for (uint column = 4 * thread; column < job.columns; column += 512) {
    let x = load(job.x, start, column) - centre;
    own += unless_past(column, is_softmax ? quick_exp(x) : x * x, 0);
  }
  let total = sum_across(own.x + own.y + own.z + own.w, thread);
  let scale = is_softmax ? 1 / total : rsqrt(total / float(job.columns) + job.epsilon);
  for (uint column = 4 * thread; column < job.columns; column += 512) {
    let x = load(job.x, start, column) - centre;
    var y = is_softmax ? quick_exp(x) * scale : x * scale * load(job.gain, 0, column);
    if (job.bias.given())
      y += load(job.bias, 0, column);
    job.y.set_four(start + column, y, int(job.columns - column), job.columns % 4 == 0);
  }
}
