#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace quern {

// Finds a token by its spelling; of two with the same, a normal one. It borrows the vocabulary's tokens,
// and does not see those that come later.
class TokenIndex {
 public:
  explicit TokenIndex(const Vocabulary& vocabulary);

  std::optional<int32_t> find(std::string_view token) const;
  // Fails if either part, or the two together, is not a token.
  void append_merge(std::vector<Merge>& merges, std::string_view left, std::string_view right) const;
  void append_merge(std::vector<Merge>& merges, std::string_view left_space_right) const;

 private:
  struct Slot {
    uint32_t hash = 0;  // spares a look at most other tokens' text
    int32_t id = -1;
  };

  size_t slot_of(std::string_view token, uint32_t hash) const;

  const std::vector<std::string>& tokens_;
  std::vector<Slot> slots_;
};

}  // namespace quern
