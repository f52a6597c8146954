#include "generation/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"

namespace quern {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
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

// NaN counts as infinity. Independent lanes let the compiler use vectors.
float largest_of(std::span<const float> values) {
  constexpr size_t lane_count = 16;
  const auto larger = [](float best, float value) {
    const float ordered = value < infinity ? value : infinity;
    return ordered > best ? ordered : best;
  };
  std::array<float, lane_count> lanes;
  lanes.fill(-infinity);
  for (; values.size() >= lane_count; values = values.subspan(lane_count)) {
    for (size_t lane = 0; lane < lane_count; ++lane) lanes[lane] = larger(lanes[lane], values[lane]);
  }
  float best = -infinity;
  for (const float value : lanes) best = larger(best, value);
  for (const float value : values) best = larger(best, value);
  return best;
}

int32_t likeliest(std::span<const float> logits) {
  constexpr size_t block = 1024;
  float best = -infinity;
  size_t best_block = 0;
  for (size_t start = 0; start < logits.size(); start += block) {
    const float largest = largest_of(logits.subspan(start, std::min(block, logits.size() - start)));
    if (largest > best) {
      best = largest;
      best_block = start;
    }
  }
  if (!std::isfinite(best)) {
    fail(Code::bad_file,
         "the model's logits are NaN or infinite: its weights are probably damaged; download or convert it "
         "again");
  }
  return static_cast<int32_t>(std::ranges::find(logits.subspan(best_block), best) - logits.begin());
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
  penalise(logits, history);
  const int32_t best = likeliest(logits);
  if (options_.temperature == 0 || options_.top_k == 1) return best;

  gather_top_k(logits);
  if (options_.top_p < 1 || options_.min_p > 0) {
    const uint64_t total = weigh(logits[best], 1);
    if (options_.top_p < 1) keep_top_p(total);
    keep_min_p();
  }
  return draw(weigh(logits[best], options_.temperature));
}

void Sampler::penalise(std::span<float> logits, std::span<const int32_t> history) {
  if (options_.repeat_penalty == 1 && options_.frequency_penalty == 0 && options_.presence_penalty == 0)
    return;
  if (options_.penalty_window >= 0) {
    history = history.last(std::min<size_t>(history.size(), options_.penalty_window));
  }
  recent_.assign(history.begin(), history.end());
  std::ranges::sort(recent_);
  for (auto run = recent_.begin(); run != recent_.end();) {
    const auto next = std::upper_bound(run, recent_.end(), *run);
    if (double logit = logits[*run]; std::isfinite(logit)) {
      logit = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
      logit -= static_cast<double>(next - run) * options_.frequency_penalty + options_.presence_penalty;
      logits[*run] = static_cast<float>(std::clamp<double>(logit, -largest_float, largest_float));
    }
    run = next;
  }
}

void Sampler::gather_top_k(std::span<const float> logits) {
  const auto size = static_cast<int32_t>(logits.size());
  const int32_t count = options_.top_k == 0 ? size : std::min(options_.top_k, size);
  candidates_.resize(count);
  for (int32_t id = 0; id < count; ++id) candidates_[id] = {id, logits[id]};
  if (count == size) return;

  // The heap's top is the least likely that is kept. Nearly every later token loses to it at once.
  std::ranges::make_heap(candidates_, likelier);
  float least = candidates_.front().logit;
  for (int32_t id = count; id < size; ++id) {
    if (logits[id] <= least) continue;
    std::ranges::pop_heap(candidates_, likelier);
    candidates_.back() = {id, logits[id]};
    std::ranges::push_heap(candidates_, likelier);
    least = candidates_.front().logit;
  }
  std::ranges::sort(candidates_, {}, &Candidate::id);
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
