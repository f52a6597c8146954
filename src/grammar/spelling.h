// How JSON writes one character of a string: in UTF-8, or as an escape.
#pragma once

#include <array>
#include <string_view>

#include "grammar/language.h"

namespace quern::grammar {

struct Spelling {
  // What the character can still become; both are empty if the bytes are wrong. Surrogates are not taken out,
  // since no Language has them.
  std::array<CodeRange, 2> codes;
  // Whether it is whole, or lacks only `free_bytes` continuation bytes, each of which may be any.
  bool is_well_formed = false;
  uint8_t free_bytes = 0;
};

// `bytes` are one character or its start, and no closing quote.
Spelling read_spelling(std::string_view bytes);

// Plain characters stand for themselves in a string and match a pattern's dot. Most tokens have no others.
uint32_t count_plain(CodeRange codes);

}  // namespace quern::grammar
