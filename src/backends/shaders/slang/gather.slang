// Rows of a table. A thread has one unit of a packed row, or four floats.
#include "weights.slang"

#if PACKED
static const uint piece_columns = 32;
#else
static const uint piece_columns = 4;
#endif

struct Job {
  Grid grid;
  Range items, rows;
  uint columns;
  Operand<0> table;
  Operand<1> codebook;
  Operand<2> indices;
  Result y;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, job.items, id, thread, item))
    return;
  let pieces = divide_up(job.columns, piece_columns);
  let row = job.indices.word(item / pieces);
  if (!job.rows.has(row))
    return;
  let start = item / pieces * job.columns;
  let aligned = job.columns % 4 == 0;
#if PACKED
  let unit = WeightRow(job.table, job.codebook, pieces, row).load(item % pieces);
  let scale = unit.scales();
  UNROLLED(q, 8, 8) {
    let column = item % pieces * 32 + 4 * q;
    job.y.set_four(start + column, unit.values(q, scale), int(job.columns - column), aligned);
  }
#else
  let column = item % pieces * 4;
  let left = int(job.columns - column);
  job.y.set_four(start + column, job.table.four(row * job.columns + column, left, aligned), left, aligned);
#endif
}
