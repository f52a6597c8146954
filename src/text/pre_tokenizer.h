#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/pattern.h"
#include "text/vocabulary.h"

namespace quern {

// Cuts normalised text into the words that no token crosses. Immutable.
class PreTokenizer {
 public:
  using Visit = std::function<void(std::string_view word)>;

  explicit PreTokenizer(std::span<const PreTokenizerStep> steps);

  // `at_start` says that nothing comes before `text` in the input. A word is valid only during its visit.
  void split(std::string_view text, bool at_start, Pattern::Budget& budget, const Visit& visit) const {
    run(0, text, at_start, budget, visit);
  }

 private:
  struct Step : PreTokenizerStep {
    std::optional<Pattern> pattern;
  };

  void run(size_t step, std::string_view word, bool at_start, Pattern::Budget& budget,
           const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace quern
