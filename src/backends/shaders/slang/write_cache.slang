// Keys or values into their cells. A thread has one quad.
#include "cells.slang"
#include "halves.slang"
#include "launch.slang"

struct Job {
  Grid grid;
  Range tokens, heads;
  uint all_heads;
  Cells cells;
  uint of_keys, in_bytes;
  uint length;  // without slots, each sequence of this many tokens starts a new page
  Operand<1> slots;
  Operand<2> x;
  Result cache;
}
JOB(Job);

uint bytes_of(float4 x, float inverse) {
  let codes = uint4(clamp(round(x * inverse), -127, 127) + 128);
  return codes.x | codes.y << 8 | codes.z << 16 | codes.w << 24;
}

// `start` is that of its eight numbers.
void write_bytes(uint2 place, uint start) {
  uint4 sizes = 0;  // as bits, NaN is the largest of all
  for (uint i = 0; i < 8; ++i) sizes = max(sizes, job.x.quad(start / 32 * 8 + i) & 0x7FFFFFFF);
  let largest = asfloat(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
  for (uint i = 0; i < 2; ++i)
    job.cache.set_word(place.x + i, bytes_of(asfloat(job.x.quad(start / 4 + i)), 127 / max(largest, 1e-36)));
  // Readers widen to F16, so the scale saturates.
  if (start % 32 == 0)
    job.cache.set(place.y, largest > 65405 ? 515 : largest / 127);
}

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
  if (job.in_bytes != 0) {
    write_bytes(job.cells.of_bytes(head, slot, quad, job.of_keys != 0), start);
    return;
  }
  let left = int(size - 8 * quad);
  job.cache.set_quad(
      job.of_keys != 0 ? job.cells.of_key(head, slot, quad) : job.cells.of_value(head, slot, quad),
      uint4(narrow(within_f16(job.x.four(start, left, size % 4 == 0))),
            narrow(within_f16(job.x.four(start + 4, left - 4, size % 4 == 0)))));
}
