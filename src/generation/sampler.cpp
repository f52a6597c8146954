#include "generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "engine/likeliest.h"

namespace quern {
namespace {

constexpr float largest_float = std::numeric_limits<float>::max();

// The likeliest token weighs 2^40, so the weights of 2^23 tokens sum within 64 bits.
constexpr int weight_bits = 40;
constexpr double full_weight = int64_t{1} << weight_bits;

// full_weight x e^exponent, for exponent <= 0. Maths libraries round exp differently; + and x round alike.
uint64_t weight_of(double exponent) {
  if (exponent < -weight_bits * std::numbers::ln2) return 0;
  const auto halvings = static_cast<int>(0.5 - exponent * std::numbers::log2e);
  const double rest = exponent + halvings * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 8
  for (int term = 8; term > 0; --term) series = 1 + series * (rest * (1.0 / term));
  return static_cast<int64_t>(series * static_cast<double>(int64_t{1} << (weight_bits - halvings)));
}

void check_largest(float logit) {
  if (std::isfinite(logit)) return;
  fail(Code::bad_file,
       "the model's logits are NaN or infinite: its weights are probably damaged; download or convert it "
       "again");
}

void check_option(const char* name, double value, bool valid, const char* wanted) {
  if (!valid || !std::isfinite(value))
    fail(Code::invalid_argument, "{} is {:g}: give {}", name, value, wanted);
}

}  // namespace

Sampler::Sampler(const SamplerOptions& options) : options_(options), random_(options.seed) {
  check_option("penalty_window", options.penalty_window, options.penalty_window >= -1, "a count, or -1");
  check_option("repeat_penalty", options.repeat_penalty, options.repeat_penalty > 0, "more than 0");
  check_option("frequency_penalty", options.frequency_penalty, true, "a finite number");
  check_option("presence_penalty", options.presence_penalty, true, "a finite number");
  check_option("top_k", options.top_k, options.top_k >= 0, "0 or more");
  check_option("top_p", options.top_p, options.top_p > 0 && options.top_p <= 1, "more than 0, up to 1");
  check_option("min_p", options.min_p, options.min_p >= 0 && options.min_p <= 1, "0 to 1");
  check_option("temperature", options.temperature, options.temperature >= 0, "0 or more");
}

int32_t Sampler::choose(std::span<float> logits, std::span<const int32_t> history) {
  note_recent(history);
  for (auto run = recent_.begin(); run != recent_.end();) {
    const auto next = std::upper_bound(run, recent_.end(), *run);
    logits[*run] = penalised(logits[*run], next - run);
    run = next;
  }
  int32_t best = 0;
  find_likeliest(logits, {&best, 1});
  check_largest(logits[best]);
  if (is_greedy()) return best;
  gather_top_k(logits);
  return choose_candidate(logits[best]);
}

// A penalty that only lowers logits lets no token overtake an unpenalised one. So the final top k lie among
// the k likeliest and as many more as there are penalised tokens.
std::optional<int64_t> Sampler::likeliest_needed(std::span<const int32_t> history, int64_t most) {
  const int64_t kept = kept_count();
  const bool may_raise =
      options_.repeat_penalty < 1 || options_.frequency_penalty < 0 || options_.presence_penalty < 0;
  if (kept == 0 || kept > most || may_raise) return std::nullopt;
  history = penalised_part(history);
  if (kept + std::ssize(history) <= most)
    return kept + std::ssize(history);  // no need to count distinct ones
  recent_.clear();
  for (const int32_t token : history) {
    const auto place = std::ranges::lower_bound(recent_, token);
    if (place == recent_.end() || *place != token) recent_.insert(place, token);
    if (kept + std::ssize(recent_) > most) return std::nullopt;
  }
  return kept + std::ssize(recent_);
}

int32_t Sampler::choose_among(std::span<const int32_t> tokens, std::span<const float> logits,
                              std::span<const int32_t> history) {
  check_largest(logits.front());
  note_recent(history);
  candidates_.clear();
  const int64_t kept = kept_count();
  for (int64_t place = 0, unpenalised = 0; place < std::ssize(tokens) && unpenalised < kept; ++place) {
    const auto uses = std::ssize(std::ranges::equal_range(recent_, tokens[place]));
    candidates_.push_back({tokens[place], uses == 0 ? logits[place] : penalised(logits[place], uses)});
    unpenalised += uses == 0 ? 1 : 0;
  }
  if (!recent_.empty()) std::ranges::sort(candidates_, likelier);
  const Candidate best = candidates_.front();
  if (is_greedy()) return best.id;
  candidates_.resize(kept);
  std::ranges::sort(candidates_, {}, &Candidate::id);
  return choose_candidate(best.logit);
}

std::span<const int32_t> Sampler::penalised_part(std::span<const int32_t> history) const {
  if (options_.repeat_penalty == 1 && options_.frequency_penalty == 0 && options_.presence_penalty == 0)
    return {};
  if (options_.penalty_window < 0) return history;
  return history.last(std::min<size_t>(history.size(), options_.penalty_window));
}

void Sampler::note_recent(std::span<const int32_t> history) {
  history = penalised_part(history);
  recent_.assign(history.begin(), history.end());
  std::ranges::sort(recent_);
}

float Sampler::penalised(float logit, int64_t uses) const {
  if (!std::isfinite(logit)) return logit;
  double result =
      logit > 0 ? double{logit} / options_.repeat_penalty : double{logit} * options_.repeat_penalty;
  result -= static_cast<double>(uses) * options_.frequency_penalty + options_.presence_penalty;
  return static_cast<float>(std::clamp<double>(result, -largest_float, largest_float));
}

int32_t Sampler::choose_candidate(float largest) {
  if (options_.top_p < 1 || options_.min_p > 0) {
    const uint64_t total = weigh(largest, 1);
    if (options_.top_p < 1) keep_top_p(total);
    keep_min_p();
  }
  return draw(weigh(largest, options_.temperature));
}

void Sampler::gather_top_k(std::span<const float> logits) {
  const auto size = static_cast<int32_t>(logits.size());
  const int32_t count = options_.top_k == 0 ? size : std::min(options_.top_k, size);
  if (count < size) {
    top_ids_.resize(count);
    find_likeliest(logits, top_ids_);
    std::ranges::sort(top_ids_);
  }
  candidates_.resize(count);
  for (int32_t place = 0; place < count; ++place) {
    const int32_t id = count < size ? top_ids_[place] : place;
    candidates_[place] = {id, logits[id]};
  }
}

// Returns the sum of the weights.
uint64_t Sampler::weigh(float largest, float temperature) {
  const double scale = 1.0 / temperature;
  uint64_t total = 0;
  for (Candidate& candidate : candidates_) {
    candidate.weight = weight_of((double{candidate.logit} - largest) * scale);
    total += candidate.weight;
  }
  return total;
}

// Keeps the fewest candidates whose share reaches top_p, found by halving in linear time.
void Sampler::keep_top_p(uint64_t total) {
  auto missing = static_cast<uint64_t>(std::ceil(static_cast<double>(total) * options_.top_p));
  // All the candidates below this weigh no more, together, than what is to be cut.
  const uint64_t negligible = (total - missing) / candidates_.size();
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < negligible; });

  ranked_ = candidates_;
  std::span<Candidate> open = ranked_;  // holds the last one to keep
  while (open.size() > 1) {
    const size_t half = open.size() / 2;
    std::nth_element(open.begin(), open.begin() + static_cast<ptrdiff_t>(half), open.end(),
                     [](const Candidate& a, const Candidate& b) { return likelier(a, b); });
    uint64_t upper = 0;
    for (const Candidate& candidate : open.first(half)) upper += candidate.weight;
    if (upper >= missing) {
      open = open.first(half);
    } else {
      missing -= upper;
      open = open.subspan(half);
    }
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) { return likelier(open.front(), candidate); });
}

void Sampler::keep_min_p() {
  const auto least = static_cast<uint64_t>(full_weight * options_.min_p);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < least; });
}

int32_t Sampler::draw(uint64_t total) {
  const double share = static_cast<double>(random_() >> 11) * 0x1p-53;
  uint64_t left = std::min(static_cast<uint64_t>(share * static_cast<double>(total)), total - 1);
  auto chosen = candidates_.begin();
  for (; left >= chosen->weight; ++chosen) left -= chosen->weight;
  return chosen->id;
}

}  // namespace quern
