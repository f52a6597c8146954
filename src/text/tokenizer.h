#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/marked_text.h"
#include "text/vocabulary.h"

namespace quern {

// Text to ids. Immutable, so any number of threads may use one; copies share their tables.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  // Control tokens and the chat template's markers are recognised, unless they overlap a literal range.
  // `add_special` adds BOS and EOS as the model says, but never a second BOS. Invalid UTF-8 is read as
  // U+FFFD.
  std::vector<int32_t> encode(const MarkedText& text, bool add_special) const;

  // These three take any id, since an embedding may have more rows than there are tokens.
  // A piece is a token's bytes, which need not be whole characters. It is empty for an id that is not in use.
  std::string_view piece(int32_t id) const;
  bool is_control(int32_t id) const;
  bool ends_generation(int32_t id) const;

  int32_t size() const;
  const Vocabulary& vocabulary() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace quern
