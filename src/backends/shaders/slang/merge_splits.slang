// Joins the parts that attend_rows leaves. A workgroup has one head of one token. A thread has four of its
// numbers, in every so-manyth part.
#include "functions.slang"

struct Job {
  Grid grid;
  uint first_row, splits, head_size;
  Operand<2> parts;  // each is a quad with its highest score and its total, and then its sums
  Result y;
}
JOB(Job);

struct Part {
  float highest, total;
  float4 sums;

  [mutating]
  void add(Part other) {
    let higher = max(highest, other.highest);
    let weights = float2(quick_exp(highest - higher), quick_exp(other.highest - higher));
    sums = sums * weights.x + other.sums * weights.y;
    total = total * weights.x + other.total * weights.y;
    highest = higher;
  }
}
groupshared Part of_threads[128];

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let row = job.first_row + group;
  let runs = divide_up(job.head_size, 8) * 2;
  let sharers = 128 / runs;
  Part own = { -1e30, 0, float4(0) };
  for (uint first = thread / runs; first < job.splits; first += 8 * sharers) {
    Part found[8];
    UNROLLED(i, 8, 8) {
      let start = (row * job.splits + min(first + i * sharers, job.splits - 1)) * (runs + 1);
      let head = asfloat(job.parts.quad(start).xy);
      found[i] = { head.x, head.y, asfloat(job.parts.quad(start + 1 + thread % runs)) };
    }
    UNROLLED(i, 8, 8) {
      if (first + i * sharers < job.splits)
        own.add(found[i]);
    }
  }
  of_threads[thread] = own;
  meet();
  if (thread >= runs)
    return;
  for (uint other = 1; other < min(sharers, job.splits); ++other) own.add(of_threads[other * runs + thread]);
  job.y.set_four(row * job.head_size + 4 * thread, own.total == 0 ? 0 : own.sums / own.total,
                 int(job.head_size - 4 * thread), job.head_size % 4 == 0);
}
