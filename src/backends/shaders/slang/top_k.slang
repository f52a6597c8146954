// A row's largest values, by their keys: a key orders by value and then by place, so no two are equal.
// A long row is dealt into piles. The count-th largest of the piles' best keys is a bound that all the wanted
// keys reach, and few others. Those are collected, and ranked by counting.
#define COUNTS 1
#include "launch.slang"

[[vk::constant_id(1)]]
const uint pass = 0;
static const uint best_of_piles = 0;
static const uint find_bound = 1;
static const uint collect = 2;
static const uint rank = 3;

struct Job {
  Grid grid;
  uint first_row, groups_in_row;
  uint columns, count, piles;
  uint room_words;  // for each row: the bound, a counter, the piles' keys, and the collected ones
  Operand<0> room;  // absent if the row is short, and is ranked as it is
  Operand<2> x;
  Result y;  // the room again, until the last pass
}
JOB(Job);

uint2 key_of(uint row, uint place) {
  let bits = job.x.word(row * job.columns + place);
  let size = bits & 0x7FFFFFFF;
  return uint2(size > 0x7F800000           ? 0xFFFFFFFF
               : size == 0 || size == bits ? size | 0x80000000
                                           : ~bits,
               ~place);
}
bool is_above(uint2 a, uint2 b) { return a.x > b.x || (a.x == b.x && a.y > b.y); }
uint2 larger(uint2 a, uint2 b) { return is_above(a, b) ? a : b; }

uint2 load_key<let slot : int>(Operand<slot> from, uint at) {
  return uint2(from.word(at), from.word(at + 1));
}
void store_key(uint at, uint2 key) {
  job.y.set_word(at, key.x);
  job.y.set_word(at + 1, key.y);
}

uint2 candidate(uint row, uint i) {
  let start = row * job.room_words + 4;
  if (pass == find_bound)
    return load_key(job.y, start + 2 * i);
  return job.room.given() ? load_key(job.room, start + 2 * (job.piles + i)) : key_of(row, i);
}

// A workgroup has eight piles or candidates, and sixteen threads work on each.
groupshared uint2 partial[128];

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.grid.find(id, group))
    return;
  let row = job.first_row + group / job.groups_in_row;
  let start = row * job.room_words;
  if (pass == collect) {
    let place = group % job.groups_in_row * 128 + thread;
    let key = key_of(row, min(place, job.columns - 1));
    if (place < job.columns && !is_above(load_key(job.y, start), key))
      store_key(start + 4 + 2 * (job.piles + count_one(job.y.origin + start + 2)), key);
    return;
  }
  let length = pass != rank       ? job.piles
               : job.room.given() ? agreed(uint3(job.room.word(start + 2)), thread).x
                                  : job.columns;
  for (uint first = group % job.groups_in_row * 8; first < length; first += job.groups_in_row * 8) {
    let own = min(first + thread % 8, length - 1);
    uint2 key = 0, found = 0;
    if (pass == best_of_piles) {
      for (uint place = own + thread / 8 * job.piles; place < job.columns; place += 64 * job.piles) {
        [ForceUnroll]
        for (uint i = 0; i < 4; ++i) {
          let other = place + 16 * i * job.piles;
          found = larger(found, key_of(row, other < job.columns ? other : place));
        }
      }
    } else {
      key = candidate(row, own);
      for (uint other = thread / 8; other < length; other += 128) {
        [ForceUnroll]
        for (uint i = 0; i < 128; i += 16) {
          if (is_above(candidate(row, other + i < length ? other + i : own), key))
            ++found.x;
        }
      }
    }
    partial[thread] = found;
    meet();
    if (thread < 8 && first + thread < length) {
      [unroll]
      for (uint other = 8; other < 128; other += 8)
        found =
            pass == best_of_piles ? larger(found, partial[thread + other]) : found + partial[thread + other];
      if (pass == best_of_piles)
        store_key(start + 4 + 2 * own, found);
      if (pass == find_bound && found.x == job.count - 1) {
        store_key(start, key);
        job.y.set_word(start + 2, 0);
      }
      if (pass == rank && found.x < job.count)
        job.y.set_word(row * job.count + found.x, ~key.y);
    }
    meet();
  }
}
