// Sums and maxima over the middle of three axes. A workgroup has `side_by_side` results, and its threads
// share the axis.
#include "across.slang"

struct Job {
  Grid grid;
  Range results, places;
  uint extent, inner;
  uint side_by_side;  // a power of two
  uint largest;
  float scale;
  Operand<2> x;
  Result y;  // unless the places start at 0, it holds what came before them
}
JOB(Job);

groupshared float partial[128];

float combine(float a, float b) { return job.largest != 0 ? max(a, b) : a + b; }

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let result = job.results.first + group * job.side_by_side + thread % job.side_by_side;
  let start = result / job.inner * job.extent * job.inner + result % job.inner;
  float own = job.largest != 0 ? -infinity : 0;
  if (job.results.has(result)) {
    for (uint i = job.places.first + thread / job.side_by_side; i < job.places.end();
         i += 128 / job.side_by_side)
      own = combine(own, job.x.number(start + i * job.inner));
  }
  if (job.side_by_side == 1) {
    own = across(job.largest != 0, float4(own, 0, 0, 0), thread).x;
  } else {
    for (uint gap = 64; gap >= job.side_by_side; gap /= 2) {
      if (thread >= gap && thread < 2 * gap)
        partial[thread] = own;
      meet();
      if (thread < gap)
        own = combine(own, partial[thread + gap]);
    }
  }
  if (thread >= job.side_by_side || !job.results.has(result))
    return;
  job.y.set(result, job.places.first == 0 ? own * job.scale : combine(job.y.number(result), own * job.scale));
}
