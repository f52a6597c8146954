// What both recurrences are told. A thread keeps its own part of the state in registers and takes every token
// in order. A kernel writes one operand, so that holds the results first, and then the state.
#pragma once
#include "functions.slang"

struct Recurrence {
  Grid grid;
  Range tokens;
  uint first_state;
  Operand<2> sources, targets, x;
  Result y;

  // Whether the token's state is not yet in registers, and whether it must go to memory afterwards.
  bool loads(uint token) { return token == tokens.first || sources.word(token) != targets.word(token - 1); }
  bool stores(uint token) {
    let next = min(token + 1, tokens.end() - 1);
    return next == token || loads(next) || targets.word(next) != targets.word(token);
  }
}
