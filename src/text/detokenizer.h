#pragma once

#include <cstdint>
#include <string>

#include "text/tokenizer.h"

namespace quern {

struct DetokenizerOptions {
  bool skip_control = false;
  // Drops the space that SentencePiece and WordPiece put before a text: right for a whole text or a chat
  // reply, wrong for the continuation of a prompt. It does nothing to other vocabularies.
  bool strip_dummy_prefix = false;
};

// Ids to text, one at a time. Every result is valid UTF-8: an incomplete character is held back, and invalid
// bytes become U+FFFD as with Python's errors="replace".
class Detokenizer {
 public:
  explicit Detokenizer(Tokenizer tokenizer, DetokenizerOptions options = {});

  std::string push(int32_t id);
  // What was held back. The next push starts a new text.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  DetokenizerOptions options_;
  bool at_start_ = true;
  std::string held_;
};

}  // namespace quern
