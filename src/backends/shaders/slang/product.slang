// What all kernels of matmul are told, and how they end.
#pragma once
#include "cells.slang"
#include "epilogue.slang"
#include "weights.slang"

// What four results need from memory.
struct Ending {
  uint token, row;
  Addends addends;
  float4 multiplier, turns;
  uint slot;
}

struct Product {
  Grid grid;
  Range tokens, rows;
  uint columns;
  Operand<0> weight;
  Operand<1> codebook;
  Operand<2> x;
  Epilogue epilogue;
  uint multiplies_y;  // not 0 if an earlier launch has left a gate's other half in y
  // Results may be turned, and may go into a cache instead of rows of y.
  Operand<2> turns;
  uint turned_columns;
  Operand<2> slots;
  Cells cells;
  uint of_keys;
  Operand<2> picks;  // each result's expert
  uint sharers;      // results with the same input
  Range experts;
  uint expert_words;
  // If given, tokens are places in this list of results, where each tile has one expert. Its spare places are
  // absent.
  Operand<2> order;

  uint units() { return divide_up(columns, 32); }
  // Past the end it gives the last row again, so that loads need no test.
  WeightRow weight_row(Operand<0> matrix, uint row) {
    return WeightRow(matrix, codebook, units(), min(row, rows.end() - 1));
  }
  bool is_sorted() { return ends(with_order, order.given()); }
  uint result_row(uint token) {
    return is_sorted() ? order.word(token) & ~absent : min(token, tokens.end() - 1);
  }
  uint input_row(uint token) { return is_sorted() ? result_row(token) / sharers : result_row(token); }

  // Moves `matrix` to the expert of this result. False if that is another launch's, or the result is absent.
  bool find_expert(uint result, uint thread, inout Operand<0> matrix) {
    let expert = agreed(uint3(result == absent ? absent : picks.word(result)), thread).x;
    matrix.origin += expert * expert_words;
    return experts.has(expert);
  }

  // Of the tile that starts at this token. False if it has no work.
  bool find_weight(uint token, uint thread, out Operand<0> matrix) {
    matrix = weight;
    if (is_sorted())
      return find_expert(order.word(token), thread, matrix);
    return true;
  }

  // The first token and row of a workgroup's tile. Neighbours share their weights.
  uint2 corner(uint group, uint tile_tokens, uint tile_rows) {
    let across = divide_up(tokens.count, tile_tokens);
    return uint2(tokens.first + group % across * tile_tokens, rows.first + group / across * tile_rows);
  }

  float scale_of_halves(uint token) {
    return x.number(input_row(token) * half_row_words(columns) + half_row_scale(columns));
  }

  bool is_turned(uint row) {
    return ends(with_turns, turned_columns > 0) && row % cells.head_size < turned_columns;
  }

  // `row` is a multiple of four. Kernels fetch ahead, since each wait for memory costs as much as all the
  // rest.
  Ending fetch_ending(uint token, uint row) {
    Ending ending = { is_sorted()         ? order.word(token)
                      : tokens.has(token) ? token
                                          : absent,
                      row,
                      {},
                      float4(1),
                      float4(1, 0, 1, 0),
                      0 };
    // Past an edge it fetches for another place, which needs no branch.
    let own_token = result_row(token);
    let own_row = rows.has(row) ? row : rows.first;
    ending.addends = epilogue.fetch(own_token, own_row);
    if (ends(with_multiplier, multiplies_y != 0))
      ending.multiplier = epilogue.held(own_token, own_row);
    if (is_turned(own_row))
      ending.turns = asfloat(turns.quad((own_token * turned_columns + own_row % cells.head_size) / 4));
    if (ends(with_slots, slots.given()))
      ending.slot = slots.word(own_token);
    return ending;
  }

  void finish(Ending ending, float4 sums) {
    var values = epilogue.apply(ending.addends, sums, ending.multiplier);
    if (is_turned(ending.row))
      values = turned(values, ending.turns);
    if (ending.token == absent || !rows.has(ending.row))
      return;
    if (!ends(with_slots, slots.given())) {
      epilogue.store(ending.token, ending.row, values);
      return;
    }
    let head = ending.row / cells.head_size;
    let column = ending.row % cells.head_size;
    let quad = of_keys != 0 ? cells.of_key(head, ending.slot, column / 8)
                            : cells.of_value(head, ending.slot, column / 8);
    let pairs = narrow(within_f16(values));
    epilogue.store_words(4 * quad + column % 8 / 2, pairs);
  }

  void finish(uint token, uint row, float4 sums) { finish(fetch_ending(token, row), sums); }
}
