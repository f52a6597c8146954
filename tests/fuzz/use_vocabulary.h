#pragma once

#include <string>

#include "base/utf8.h"
#include "harness.h"
#include "text/detokenizer.h"

namespace quern::fuzz {

// Tokenises a short text, with some of the vocabulary's own tokens in it, and reads the ids back.
inline void use_vocabulary(const Vocabulary& vocabulary) {
  const Tokenizer tokenizer(vocabulary);
  MarkedText text{"<s>the cat's  hat, 1234\n\te\xCC\x81 \xE6\x97\xA5\xFF <|im_end|> aaaaaaaa ", {{20, 42}}};
  for (int32_t id = std::max(tokenizer.size() - 4, 0); id < tokenizer.size(); ++id)
    text.text += tokenizer.piece(id);

  Detokenizer detokenizer(tokenizer, {.strip_dummy_prefix = true});
  std::string decoded;
  for (const int32_t id : tokenizer.encode(text, true)) {
    require(id >= 0 && id < tokenizer.size(), "every id is a token's");
    decoded += detokenizer.push(id);
  }
  require(is_valid_utf8(decoded + detokenizer.finish()), "decoded text is UTF-8");
}

}  // namespace quern::fuzz
