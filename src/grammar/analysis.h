// What only a whole grammar shows.
#pragma once

#include "grammar/grammar.h"

namespace quern::grammar {

// Sets every height, and fails if the reply has none.
void find_heights(Grammar& grammar);

// Fails if too many shapes could be in play at one place in a reply, since each byte is tried against them
// all.
void check_ambiguity(const Grammar& grammar, Budget& budget);

}  // namespace quern::grammar
