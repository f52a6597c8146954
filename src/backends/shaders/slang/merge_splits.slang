// Joins the parts that attend_rows leaves. A thread has four numbers of a head.
#include "functions.slang"

struct Job {
  Grid grid;
  Range items;
  uint splits, head_size;
  Operand<2> parts;  // each is a quad with its highest score and its total, and then its sums
  Result y;
}
[[vk::push_constant]]
Job job;

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let runs = divide_up(job.head_size, 8) * 2;
  let first = item / runs * job.splits * (runs + 1);
  float highest = -1e30, total = 0;
  float4 sum = 0;
  for (uint split = 0; split < job.splits; ++split) {
    let part = first + split * (runs + 1);
    let head = asfloat(job.parts.quad(part).xy);
    let higher = max(highest, head.x);
    let weights = float2(quick_exp(highest - higher), quick_exp(head.x - higher));
    sum = sum * weights.x + asfloat(job.parts.quad(part + 1 + item % runs)) * weights.y;
    total = total * weights.x + head.y * weights.y;
    highest = higher;
  }
  let column = item % runs * 4;
  job.y.set_four(item / runs * job.head_size + column, total == 0 ? 0 : sum / total,
                 int(job.head_size - column), job.head_size % 4 == 0);
}
