// What follows a product or a convolution, as kit::Epilogue says, for four neighbouring results.
#pragma once
#include "functions.slang"

// Which parts the ending has, as Kernel::ending says. If this is 0, the push constants tell: one pipeline
// then serves all endings, but its branches take a fifth of a large product's time.
[[vk::constant_id(30)]]
const uint known_ending = 0;
static const uint with_whole_fours = 2;
static const uint with_bias = 4;
static const uint with_residual = 8;
static const uint with_multiplier = 16;
static const uint with_turns = 32;
static const uint with_slots = 64;
static const uint with_order = 128;

bool ends(uint part, bool as_pushed) { return known_ending == 0 ? as_pushed : (known_ending & part) != 0; }

struct Addends {
  float4 bias, residual;
}

struct Epilogue {
  Operand<1> bias;
  Operand<2> residual;
  Result y;
  uint width;  // of a row of y
  uint activation, last_activation;

  bool is_aligned() { return ends(with_whole_fours, width % 4 == 0); }
  int count_from(uint column) { return is_aligned() ? 4 : int(width - column); }

  float4 read<let slot : int>(Operand<slot> from, uint row_start, uint column) {
    return from.four(row_start + column, count_from(column), is_aligned());
  }

  Addends fetch(uint row, uint column) {
    Addends found = {};
    if (ends(with_bias, bias.given()))
      found.bias = read(bias, 0, column);
    if (ends(with_residual, residual.given()))
      found.residual = read(residual, row * width, column);
    return found;
  }

  float4 held(uint row, uint column) { return read(y, row * width, column); }

  float4 apply(Addends addends, float4 sums, float4 multiplier) {
    let first = known_ending == 0 ? activation : known_ending >> 8 & 0xFF;
    let last = known_ending == 0 ? last_activation : known_ending >> 16;
    return unary(last, unary(first, sums + addends.bias) * multiplier + addends.residual);
  }

  void store(uint row, uint column, float4 values) {
    y.set_four(row * width + column, values, count_from(column), is_aligned());
  }

  void store_words(uint first, uint2 words) {
    y.set_word(first, words.x);
    y.set_word(first + 1, words.y);
  }
}
