#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

namespace quern {

// The steps apply in this order. The defaults switch each one off, which is greedy choice.
struct SamplerOptions {
  int32_t penalty_window = 64;  // the recent tokens that the penalties count; -1 for all
  float repeat_penalty = 1;     // divides a positive logit, multiplies a negative one
  float frequency_penalty = 0;  // subtracted for each occurrence
  float presence_penalty = 0;   // subtracted once
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float temperature = 0;
  uint64_t seed = 0;
};

// Chooses tokens. The same options and logits give the same choices on every platform. Of equal logits, the
// lower id counts as the likelier.
class Sampler {
 public:
  explicit Sampler(const SamplerOptions& options);  // fails for a value out of range

  // `history` holds the ids so far, oldest first. The penalties change `logits`. A logit of minus infinity
  // rules its token out; NaN and plus infinity are errors.
  int32_t choose(std::span<float> logits, std::span<const int32_t> history);

  // How many of the likeliest tokens are sure to decide the choice after `history`; none if `most` are not.
  std::optional<int64_t> likeliest_needed(std::span<const int32_t> history, int64_t most);
  // What choose() would give, from that many tokens and their logits, in find_likeliest()'s order.
  int32_t choose_among(std::span<const int32_t> tokens, std::span<const float> logits,
                       std::span<const int32_t> history);

 private:
  struct Candidate {
    int32_t id;
    float logit;
    uint64_t weight = 0;  // an integer, so that a sum does not depend on its order
  };

  static bool likelier(const Candidate& a, const Candidate& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
  }

  bool is_greedy() const { return options_.temperature == 0 || options_.top_k == 1; }
  int64_t kept_count() const { return is_greedy() ? 1 : options_.top_k; }  // 0 for all
  std::span<const int32_t> penalised_part(std::span<const int32_t> history) const;
  void note_recent(std::span<const int32_t> history);
  float penalised(float logit, int64_t uses) const;
  void gather_top_k(std::span<const float> logits);
  int32_t choose_candidate(float largest);
  uint64_t weigh(float largest, float temperature);
  void keep_top_p(uint64_t total);
  void keep_min_p();
  int32_t draw(uint64_t total);

  SamplerOptions options_;
  std::mt19937_64 random_;             // the standard fixes its output, though not its distributions'
  std::vector<Candidate> candidates_;  // by id
  std::vector<Candidate> ranked_;
  std::vector<int32_t> top_ids_;
  std::vector<int32_t> recent_;  // the penalised tokens, sorted
};

}  // namespace quern
