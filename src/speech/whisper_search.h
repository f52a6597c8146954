// One attempt at a window's text: greedy, sampled or with beams.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "models/whisper.h"
#include "speech/whisper_pages.h"

namespace quern {

struct SearchOptions {
  bool timestamps = true;
  int beams = 1;  // at temperature 0 only
  float temperature = 0;
  uint64_t seed = 0;
};

class WhisperSearch {
 public:
  struct Result {
    std::vector<int32_t> tokens;           // without the prefix and the end token
    std::vector<float> log_probabilities;  // of the text up to each token
    float temperature = 0;
    float average_log_probability = 0;
    bool reached_limit = false;  // the decoder had no position left, so there may be more to say
  };

  WhisperSearch(const WhisperInfo& info, std::vector<int32_t> prefix, const SearchOptions& options);

  bool done() const { return running_.empty(); }
  // What the next logits must follow.
  std::vector<TokenSpan> beams() const;
  // Takes a row for each beam, and spoils it.
  void advance(std::span<float> logits);
  Result result() const;

 private:
  struct Hypothesis {
    std::vector<int32_t> tokens;
    float score = 0;  // ranks beams: the log probability before the rules, as in transformers
    std::vector<float> log_probabilities;  // as in Result, among the tokens that the rules allow

    float log_probability() const { return log_probabilities.empty() ? 0 : log_probabilities.back(); }
  };

  TokenSpan text_of(const Hypothesis& hypothesis) const {
    return TokenSpan(hypothesis.tokens).subspan(prefix_size_);
  }
  float average_score(const Hypothesis& hypothesis) const;
  bool has_ended(const Hypothesis& hypothesis) const;
  void advance_one(std::span<float> logits);
  void advance_beams(std::span<float> logits);

  const WhisperInfo* info_;
  SearchOptions options_;
  size_t prefix_size_;
  std::mt19937_64 random_;
  std::vector<Hypothesis> running_;  // both best first
  std::vector<Hypothesis> finished_;
};

}  // namespace quern
