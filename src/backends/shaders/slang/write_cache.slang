// Keys or values into their cells. A thread has one quad.
#include "cells.slang"
#include "halves.slang"
#include "launch.slang"

struct Job {
  Grid grid;
  Range tokens, heads;
  uint all_heads;
  Cells cells;
  uint of_keys;
  uint length;  // without slots, each sequence of this many tokens starts a new page
  Operand<1> slots;
  Operand<2> x;
  Result cache;
}
JOB(Job);

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint item;
  if (!find_item(job.grid, { 0, job.tokens.count * job.heads.count * job.cells.width() }, id, thread, item))
    return;
  let quad = item % job.cells.width();
  let head = job.heads.first + item / job.cells.width() % job.heads.count;
  let token = job.tokens.first + item / job.cells.width() / job.heads.count;
  let slot = job.slots.given()
                 ? job.slots.word(token)
                 : token / job.length * divide_up(job.length, page_tokens) * page_tokens + token % job.length;
  let size = job.cells.head_size;
  let start = (token * job.all_heads + head) * size + 8 * quad;
  let left = int(size - 8 * quad);
  job.cache.set_quad(
      job.of_keys != 0 ? job.cells.of_key(head, slot, quad) : job.cells.of_value(head, slot, quad),
      uint4(narrow(within_f16(job.x.four(start, left, size % 4 == 0))),
            narrow(within_f16(job.x.four(start + 4, left - 4, size % 4 == 0)))));
}
