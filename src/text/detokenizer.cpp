#include "text/detokenizer.h"

#include <utility>

#include "base/utf8.h"

namespace quern {

Detokenizer::Detokenizer(Tokenizer tokenizer, DetokenizerOptions options)
    : tokenizer_(std::move(tokenizer)), options_(options) {
  options_.strip_dummy_prefix &= tokenizer_.vocabulary().pipeline.has_dummy_prefix();
}

std::string Detokenizer::push(int32_t id) {
  std::string_view piece = tokenizer_.piece(id);
  if (piece.empty() || (options_.skip_control && tokenizer_.is_control(id))) return {};
  if (std::exchange(at_start_, false) && options_.strip_dummy_prefix && piece[0] == ' ')
    piece.remove_prefix(1);

  held_ += piece;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Utf8Character next = first_character(rest);
    if (next.state == Utf8Character::State::cut_short) break;
    text += next.state == Utf8Character::State::valid ? rest.substr(0, next.size) : replacement_character;
    rest.remove_prefix(next.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  at_start_ = true;
  return std::string(std::exchange(held_, {}).empty() ? "" : replacement_character);
}

}  // namespace quern
