// WordPiece. A word is cut from the left into the longest tokens; if any part has none, it is all unknown.
#include <algorithm>
#include <span>

#include "text/word_encoder.h"

namespace quern {
namespace {

class WordPiece final : public WordEncoder {
 public:
  explicit WordPiece(const Vocabulary& vocabulary)
      : unknown_(vocabulary.unk.value_or(0)), max_characters_(vocabulary.pipeline.max_word_characters) {
    // Of two tokens with one spelling, the later is found.
    for (auto id = static_cast<int32_t>(vocabulary.tokens.size()); id-- > 0;) {
      const TokenKind kind = vocabulary.kinds[id];
      if (kind == TokenKind::normal || kind == TokenKind::user_defined)
        entries_.push_back({vocabulary.tokens[id], id});
    }
    std::ranges::stable_sort(entries_, {}, &Entry::text);
    continuations_ = entries_;
    for (size_t at = 0; at < continuation_mark.size(); ++at)
      continuations_ = narrowed(continuations_, at, continuation_mark[at]);
  }

  void encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const auto starts_character = [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; };
    if (std::ranges::count_if(word, starts_character) > max_characters_) return ids.push_back(unknown_);
    const size_t first = ids.size();
    while (!word.empty()) {
      const Entry piece = ids.size() == first ? longest(entries_, 0, word)
                                              : longest(continuations_, continuation_mark.size(), word);
      if (piece.text.empty()) {
        ids.resize(first);
        return ids.push_back(unknown_);
      }
      ids.push_back(piece.id);
      word.remove_prefix(piece.text.size());
    }
  }

 private:
  struct Entry {
    std::string_view text;
    int32_t id = 0;
  };
  using Entries = std::span<const Entry>;

  // Of entries that share their first `at` bytes, those that have `byte` next.
  static Entries narrowed(Entries entries, size_t at, char byte) {
    const auto next_byte = [at](const Entry& entry) {
      return at < entry.text.size() ? int{static_cast<uint8_t>(entry.text[at])} : -1;
    };
    return std::ranges::equal_range(entries, int{static_cast<uint8_t>(byte)}, {}, next_byte);
  }

  // The longest start of `word` that an entry spells after its first `skipped` bytes; empty if none does.
  static Entry longest(Entries entries, size_t skipped, std::string_view word) {
    Entry best;
    for (size_t size = 1; size <= word.size(); ++size) {
      entries = narrowed(entries, skipped + size - 1, word[size - 1]);
      if (entries.empty()) break;
      if (entries[0].text.size() == skipped + size) best = {word.substr(0, size), entries[0].id};
    }
    return best;
  }

  int32_t unknown_;
  int64_t max_characters_;
  std::vector<Entry> entries_;  // sorted by text
  Entries continuations_;
};

}  // namespace

std::unique_ptr<WordEncoder> make_wordpiece(const Vocabulary& vocabulary) {
  return std::make_unique<WordPiece>(vocabulary);
}

}  // namespace quern
