#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "text/flagged_text.h"
#include "text/vocabulary.h"

namespace quern {

// Finds a vocabulary's added tokens, leftmost and then longest: either those that are looked for in the raw
// text, or those that are looked for after normalisation. Immutable.
class AddedTokenFinder {
 public:
  AddedTokenFinder(const Vocabulary& vocabulary, bool normalized);

  // Appends the tokens to `ids`, and in between visits each stretch of other text, with its offset.
  void split(FlaggedView input, std::vector<int32_t>& ids,
             const std::function<void(FlaggedView stretch, size_t offset)>& visit) const;

 private:
  struct Entry : AddedToken {
    std::string text;
    bool is_marker;        // gives a chat its structure, so literal text never spells it
    int32_t shorter = -1;  // the longest other entry that this one starts with
  };

  void index_entries();
  void find_markers_in(std::string_view chat_template);
  const Entry* longest_at(FlaggedView input, size_t begin) const;

  std::vector<Entry> entries_;  // sorted by text, each text once
  std::bitset<256> first_bytes_;
};

}  // namespace quern
