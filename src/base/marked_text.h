#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace quern {

// Text that knows which parts came from a user. A tokenizer finds no control token that touches such a part.
struct MarkedText {
  struct Range {
    size_t begin;
    size_t end;
    bool operator==(const Range&) const = default;
  };

  std::string text;
  std::vector<Range> literal;  // in bytes, ascending, not overlapping
};

}  // namespace quern
