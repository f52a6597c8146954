// The regular part of ECMA-262's patterns, read by code points as with its flag `u`.
#pragma once

#include <string_view>
#include <vector>

#include "grammar/language.h"

namespace quern::grammar {

using CodeSet = std::vector<CodeRange>;  // ascending and apart

struct Expression {
  enum class Kind { character, sequence, choice, repeat, begin, end };
  Kind kind;
  std::vector<Expression> parts;
  CodeSet codes;  // of a character
  Counts times;   // of a repeat
};

// A string matches if a search finds all of `wanted` and none of `unwanted`. Lookaheads become these.
struct Pattern {
  std::vector<Expression> wanted;
  std::vector<Expression> unwanted;
};

// `source` is valid UTF-8. `place` is for messages.
Pattern parse_pattern(std::string_view source, std::string_view place);

}  // namespace quern::grammar
