// One token times a few rows of a weight, which is read once and never leaves registers. A thread has one row
// and every so-manyth span of its units, so the threads of a panel read the same activations at once. A
// workgroup takes several rounds of rows, which share the staging of the input.
#include "product.slang"

[[vk::constant_id(11)]]
const uint rows_at_once = 8;  // with a gate, half are the multiplier's
[[vk::constant_id(12)]]
const uint span = 2;  // units that a thread loads together: 1 or 2
[[vk::constant_id(13)]]
const bool aligned = true;
#if DOT
[[vk::constant_id(14)]]
const uint room = 128;
groupshared float2 parts[LENGTH(threads, 256)];
#else
static const uint room = 64;
groupshared float2 parts[128];
#endif
// Like `parts`: a row's sum, and a share of the input's sum of squares.
groupshared float2 totals[64];
#include "staged_input.slang"

struct Job {
  Product product;
  Operand<0> multiplier;
  Operand<1> gain;  // of an RMS norm that comes first
  float epsilon;
}
JOB(Job);

// Returns this thread's share of the sum of squares.
float stage_input(uint input_row, uint first_unit, uint thread) {
  float4 x[8];
  float squares = 0;
  UNROLLED(i, input_loads(), 8) {
    let column = 32 * first_unit + 4 * (i * threads + thread);
    x[i] = job.product.x.four(input_row * job.product.columns + column, int(job.product.columns - column),
                              aligned);
  }
  if (job.gain.given()) {
    UNROLLED(i, input_loads(), 8) {
      let column = 32 * first_unit + 4 * (i * threads + thread);
      squares += dot(x[i], x[i]);
      x[i] *= job.gain.four(column, int(job.product.columns - column), aligned);
    }
  }
  if (first_unit > 0)
    meet();
  stage(x, thread);
  return squares;
}

void load_span(WeightRow row, uint first, inout Unit units[2]) {
  let last = job.product.units() - 1;
  if (first > last)
    return;
  UNROLLED(i, span, 2) units[i] = row.load(min(first + i, last), first / 8);
}

float4 total_of(uint lane) {
  return float4(totals[lane].x, totals[lane + 1].x, totals[lane + 2].x, totals[lane + 3].x);
}

void finish_rows(uint2 corner, uint results, float2 total, uint thread) {
  Ending ending = {};
  if (4 * thread < results)
    ending = job.product.fetch_ending(corner.x, corner.y + 4 * thread);
  parts[thread] = total;
  meet();
  if (thread < rows_at_once) {
    [unroll]
    for (uint other = rows_at_once; other < threads; other += rows_at_once) total += parts[thread + other];
    totals[thread] = total;
  }
  meet();
  if (4 * thread >= results)
    return;
  float norm = 1;
  if (job.gain.given()) {
    float squares = 0;
    [unroll]
    for (uint i = 0; i < rows_at_once; ++i) squares += totals[i].y;
    norm = rsqrt(squares / float(job.product.columns) + job.epsilon);
  }
  if (job.multiplier.given())
    ending.multiplier = norm * total_of(results + 4 * thread);
  job.product.finish(ending, norm * total_of(4 * thread));
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.product.grid.find(id, group))
    return;
  let results = job.multiplier.given() ? rows_at_once / 2 : rows_at_once;
  var corner = job.product.corner(group, 1, results);
  let stride = job.product.grid.groups / job.product.tokens.count * results;
  let lane = thread % rows_at_once;
  var matrix = lane < results ? job.product.weight : job.multiplier;
  var input_row = corner.x;
  if (job.product.picks.given()) {
    if (!job.product.find_expert(corner.x, thread, matrix))
      return;
    input_row /= job.product.sharers;
  }
  let own_row = lane & results - 1;
  let units = job.product.units();
  let step = threads / rows_at_once * span;
  let own = thread / rows_at_once * span;

  Unit now[2] = {}, next[2] = {};
  var row = job.product.weight_row(matrix, corner.y + own_row);
  load_span(row, own, next);
  float squares = 0;
  for (var is_first = true; job.product.rows.has(corner.y); corner.y += stride, is_first = false) {
    float sum = 0;
    if (units > room)
      squares = 0;
    [loop]
    for (uint first = 0; first < units; first += step) {
      if (first % room == 0 && (is_first || units > room))
        squares += stage_input(input_row, first, thread);
      UNROLLED(i, span, 2) now[i] = next[i];
      let is_last = first + step >= units;
      if (is_last)
        row = job.product.weight_row(matrix, corner.y + stride + own_row);
      if (!is_last || job.product.rows.has(corner.y + stride))
        load_span(row, is_last ? own : first + step + own, next);
      UNROLLED(i, span, 2) {
        if (first + own + i < units)
          sum = add_unit(sum, now[i], first % room + own + i);
      }
    }
    finish_rows(corner, results, float2(sum, squares), thread);
  }
}
