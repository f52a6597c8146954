#include "text/pre_tokenizer.h"

#include <algorithm>

#include "text/spelling.h"

namespace quern {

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
  }
}

}  // namespace quern
