#include "text/pre_tokenizer.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/spelling.h"
#include "text/unicode.h"

namespace quern {
namespace {

// BERT counts all of ASCII's signs, though Unicode calls "$" and "+" symbols.
bool is_bert_punctuation(char32_t code) {
  if (code < 0x80) return code > ' ' && code <= '~' && !is_ascii_word(static_cast<char>(code));
  const auto category = category_of(code);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

void split_bert_words(std::string_view text, const PreTokenizer::Visit& visit) {
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character next = first_character(text.substr(at));
    const bool punctuation = is_bert_punctuation(next.code);
    if (punctuation || is_space(next.code)) {
      if (begin < at) visit(text.substr(begin, at - begin));
      if (punctuation) visit(text.substr(at, next.size));
      begin = at + next.size;
    }
    at += next.size;
  }
  if (begin < text.size()) visit(text.substr(begin));
}

}  // namespace

using enum PreTokenizerStep::Kind;

PreTokenizer::PreTokenizer(std::span<const PreTokenizerStep> steps) {
  for (const PreTokenizerStep& step : steps) {
    steps_.push_back({step});
    if (step.kind == PreTokenizerStep::Kind::split) steps_.back().pattern.emplace(step.text);
  }
}

void PreTokenizer::run(size_t step, std::string_view word, bool at_start, Pattern::Budget& budget,
                       const Visit& visit) const {
  if (step == steps_.size()) return visit(word);
  const auto next = [&](std::string_view part) {
    run(step + 1, part, at_start, budget, visit);
    at_start = false;
  };
  const Step& current = steps_[step];
  switch (current.kind) {
    case PreTokenizerStep::Kind::split:
      if (current.pattern) current.pattern->split(word, budget, std::cref(next));
      return;
    case split_before:
      while (!word.empty()) {
        const size_t size = std::min(word.find(current.text, 1), word.size());
        next(word.substr(0, size));
        word.remove_prefix(size);
      }
      return;
    case mark_spaces: return next(replace_all(word, " ", current.text));
    case prefix:
    case prefix_first:
      if (word.starts_with(current.text) || (current.kind == prefix_first && !at_start)) return next(word);
      return next(std::string(current.text).append(word));
    case byte_alphabet: return next(to_byte_alphabet(word));
    case bert_words: return split_bert_words(word, std::cref(next));
  }
}

}  // namespace quern
