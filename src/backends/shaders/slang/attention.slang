// What all kernels of attention are told. A workgroup has a tile of queries that share a KV head: the rows of
// a matrix that lists, token by token, that head's group. It takes the tile in stretches of tokens that see
// the same sequence, and keeps a running softmax over blocks of its keys.
#pragma once
#include "cells.slang"
#include "functions.slang"
#include "halves.slang"

[[vk::constant_id(1)]]
const bool in_bytes = false;
[[vk::constant_id(2)]]
const bool is_capped = false;

struct Attention {
  Grid grid;
  Range tokens, kv_heads;
  uint heads, group;
  Cells cells;
  float scale, cap;
  uint window;
  uint splits;  // workgroups that share a tile's keys, and leave their parts to be merged
  // Without positions, sequences of `length` queries have `key_count` keys each, on consecutive pages.
  uint length, key_count, causal;
  Operand<0> keys;
  Operand<1> values;
  Operand<2> queries, positions, table_starts, page_table, position_queries, position_keys, sinks;
  Result y;
}
JOB(Attention);

// Stands for the score of a key that is not seen. Unlike infinity, it can be subtracted from itself.
static const float unseen = -1e30;

float score_of(float product) {
  return is_capped ? job.cap * exact_tanh(product * (job.scale / job.cap)) : job.scale * product;
}

uint4 widen_bytes<let slot : int>(Operand<slot> from, uint2 place) {
  let scale = from.number(place.y);
  let low = float4(from.word(place.x) >> uint4(0, 8, 16, 24) & 255);
  let high = float4(from.word(place.x + 1) >> uint4(0, 8, 16, 24) & 255);
  return uint4(narrow((low - 128) * scale), narrow((high - 128) * scale));
}

// Eight numbers in F16. In WGSL an early return would become a loop, which keeps loads from overlapping.
[ForceInline]
uint4 key_quad(uint head, uint slot, uint quad) {
  uint4 found;
  if (in_bytes)
    found = widen_bytes(job.keys, job.cells.of_bytes(head, slot, quad, true));
  else
    found = job.keys.quad(job.cells.of_key(head, slot, 0) + quad * page_tokens);
  return found;
}
[ForceInline]
uint4 value_quad(uint head, uint slot, uint quad) {
  uint4 found;
  if (in_bytes)
    found = widen_bytes(job.values, job.cells.of_bytes(head, slot, quad, false));
  else
    found = job.values.quad(job.cells.of_value(head, slot, quad));
  return found;
}

// What a query sees: positions first to last of the sequence whose pages start at this place in the table.
struct Sight {
  int first, last;
  uint table_start;

  uint slot(uint position) {
    let entry = table_start + position / page_tokens;
    return (job.page_table.given() ? job.page_table.word(entry) : entry) * page_tokens +
           position % page_tokens;
  }
  bool sees(int position) { return position >= first && position <= last; }
}

static const uint most_queries = 64;
groupshared Sight sights[most_queries];

Sight agreed_sight(uint row, uint thread) {
  let sight = sights[row];
  let words = agreed(uint3(sight.first, sight.last, sight.table_start), thread);
  return { int(words.x), int(words.y), words.z };
}

struct Tile {
  uint kv_head, split;
  uint first_row, rows;

  // Later tokens go first, since they take longest.
  __init(uint group, uint most_rows) {
    let all_rows = job.tokens.count * job.group;
    split = group % job.splits;
    kv_head = job.kv_heads.first + group / job.splits % job.kv_heads.count;
    first_row = (divide_up(all_rows, most_rows) - 1 - group / job.splits / job.kv_heads.count) * most_rows;
    rows = min(most_rows, all_rows - first_row);
  }

  uint token(uint row) { return job.tokens.first + (first_row + row) / job.group; }
  uint head(uint row) { return kv_head * job.group + (first_row + row) % job.group; }
  // Its place among the queries and the results, in heads.
  uint query(uint row) { return token(row) * job.heads + head(row); }

  float4 four_of(Operand<2> heads, uint place, uint column) {
    let size = job.cells.head_size;
    return heads.four(place * size + column, int(size - column), size % 4 == 0);
  }
  float4 four_of_query(uint row, uint column) {
    return row < rows ? four_of(job.queries, query(row), column) : 0;
  }

  void store(uint row, uint column, float4 values) {
    let size = job.cells.head_size;
    if (row < rows)
      job.y.set_four(query(row) * size + column, values, int(size - column), size % 4 == 0);
  }

  // The score with which a row's softmax starts. It has a weight of 1, and no value.
  float sink(uint row) {
    return job.sinks.given() && split == 0 && row < rows ? job.sinks.number(head(row)) : unseen;
  }

  // The threads must meet before they read `sights`.
  void find_sights(uint thread) {
    for (uint row = thread; row < rows; row += threads) {
      let own = token(row);
      Sight sight;
      if (job.positions.given()) {
        sight.last = int(job.positions.word(own));
        sight.table_start = job.table_starts.word(own);
      } else {
        sight.last = job.causal != 0 ? int(own % job.length) : int(job.key_count) - 1;
        sight.table_start = own / job.length * divide_up(job.key_count, page_tokens);
      }
      sight.first = job.window == 0 ? 0 : max(sight.last + 1 - int(job.window), 0);
      sights[row] = sight;
    }
  }

  // Moves on to the next rows whose sights leave no gap, and gives what they see in all. Other cells may hold
  // anything, and must not be read.
  bool next_stretch(inout Range stretch, out Sight all, uint thread) {
    stretch = { stretch.end(), 1 };
    all = agreed_sight(min(stretch.first, rows - 1), thread);
    for (; stretch.end() < rows; ++stretch.count) {
      let next = agreed_sight(stretch.end(), thread);
      if (next.table_start != all.table_start || uint(next.last - all.last) > 1)
        break;
      all.last = next.last;
    }
    return stretch.first < rows;
  }
}

float weight_of(float score, float highest) { return score == unseen ? 0 : quick_exp(score - highest); }
float inverse_of(float total) { return total == 0 ? 0 : 1 / total; }
