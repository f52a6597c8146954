// The last stage of a tokenizer. An algorithm is one file, one factory here and one case in tokenizer.cpp.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace quern {

// Immutable. It borrows its vocabulary, and never gives a control token for that token's spelling.
class WordEncoder {
 public:
  virtual ~WordEncoder() = default;
  // Appends to `ids`. The word is valid UTF-8.
  virtual void encode(std::string_view word, std::vector<int32_t>& ids) const = 0;
};

std::unique_ptr<WordEncoder> make_ranked_bpe(const Vocabulary& vocabulary);
std::unique_ptr<WordEncoder> make_scored_bpe(const Vocabulary& vocabulary);
std::unique_ptr<WordEncoder> make_wordpiece(const Vocabulary& vocabulary);

}  // namespace quern
