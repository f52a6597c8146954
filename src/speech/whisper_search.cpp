#include "speech/whisper_search.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "speech/whisper_logits.h"

namespace quern {
namespace {

// Below this, sampling cannot be told from taking the best.
constexpr float least_temperature = 1e-6F;

struct Candidate {
  float score;
  float log_probability;
  size_t beam;
  int32_t token;
};

}  // namespace

WhisperSearch::WhisperSearch(const WhisperInfo& info, std::vector<int32_t> prefix,
                             const SearchOptions& options)
    : info_(&info), options_(options), prefix_size_(prefix.size()), random_(options.seed) {
  running_.push_back({std::move(prefix)});
}

std::vector<TokenSpan> WhisperSearch::beams() const {
  std::vector<TokenSpan> beams;
  beams.reserve(running_.size());
  for (const Hypothesis& hypothesis : running_) beams.emplace_back(hypothesis.tokens);
  return beams;
}

float WhisperSearch::average_score(const Hypothesis& hypothesis) const {
  return hypothesis.score / static_cast<float>(text_of(hypothesis).size());
}

bool WhisperSearch::has_ended(const Hypothesis& hypothesis) const {
  return hypothesis.tokens.back() == info_->tokens.end ||
         std::ssize(hypothesis.tokens) == info_->text_positions;
}

void WhisperSearch::advance(std::span<float> logits) {
  if (options_.beams > 1 && options_.temperature == 0) return advance_beams(logits);
  advance_one(logits);
}

void WhisperSearch::advance_one(std::span<float> logits) {
  Hypothesis& only = running_[0];
  apply_rules(info_->tokens, options_.timestamps, text_of(only), logits);
  const int32_t token =
      options_.temperature < least_temperature
          ? most_likely(logits)
          : sample(logits, options_.temperature, static_cast<double>(random_() >> 11) * 0x1p-53);
  only.log_probabilities.push_back(only.log_probability() + (logits[token] - log_sum_exp(logits)));
  only.tokens.push_back(token);
  if (has_ended(only)) std::swap(running_, finished_);
}

void WhisperSearch::advance_beams(std::span<float> logits) {
  const auto width = static_cast<size_t>(options_.beams);
  const int32_t count = info_->tokens.count;
  // Twice the width, since each beam may end here.
  std::vector<Candidate> best;
  float to_beat = -std::numeric_limits<float>::infinity();
  for (size_t beam = 0; beam < running_.size(); ++beam) {
    const std::span<float> row = logits.subspan(beam * count, count);
    const float score = running_[beam].score - log_sum_exp(row);
    apply_rules(info_->tokens, options_.timestamps, text_of(running_[beam]), row);
    const float log_probability = running_[beam].log_probability() - log_sum_exp(row);
    for (int32_t token = 0; token < count; ++token) {
      if (!(score + row[token] > to_beat)) continue;
      const Candidate next = {score + row[token], log_probability + row[token], beam, token};
      best.insert(std::ranges::upper_bound(best, next.score, std::greater(), &Candidate::score), next);
      if (best.size() > 2 * width) best.pop_back();
      if (best.size() == 2 * width) to_beat = best.back().score;
    }
  }
  if (best.empty())
    fail(Code::bad_file, "the model suppresses every token that could come next: convert it again");

  std::vector<Hypothesis> next;
  for (size_t rank = 0; rank < best.size() && next.size() < width; ++rank) {
    Hypothesis longer = running_[best[rank].beam];
    longer.score = best[rank].score;
    longer.log_probabilities.push_back(best[rank].log_probability);
    longer.tokens.push_back(best[rank].token);
    if (!has_ended(longer)) {
      next.push_back(std::move(longer));
    } else if (rank < width) {
      finished_.push_back(std::move(longer));
    }
  }
  running_ = std::move(next);
  std::ranges::stable_sort(finished_, std::greater(),
                           [&](const Hypothesis& one) { return average_score(one); });
  if (finished_.size() < width || running_.empty()) return;
  finished_.resize(width);
  if (average_score(running_[0]) <= average_score(finished_.back())) running_.clear();
}

WhisperSearch::Result WhisperSearch::result() const {
  const TokenSpan text = text_of(finished_[0]);
  const bool reached_limit = text.back() != info_->tokens.end;
  return {{text.begin(), text.end() - (reached_limit ? 0 : 1)},
          finished_[0].log_probabilities,
          options_.temperature,
          finished_[0].log_probability() / static_cast<float>(text.size()),
          reached_limit};
}

}  // namespace quern
