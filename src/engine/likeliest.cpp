#include "engine/likeliest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace quern {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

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

// False if the largest logit is not finite, which this cannot tell from NaN.
bool find_finite_best(std::span<const float> logits, int32_t& token) {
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
  if (!std::isfinite(best)) return false;
  token = static_cast<int32_t>(std::ranges::find(logits.subspan(best_block), best) - logits.begin());
  return true;
}

}  // namespace

void find_likeliest(std::span<const float> logits, std::span<int32_t> tokens) {
  if (tokens.empty() || (tokens.size() == 1 && find_finite_best(logits, tokens[0]))) return;
  const auto likelier = [logits](int32_t a, int32_t b) {
    if (std::isnan(logits[a]) != std::isnan(logits[b])) return std::isnan(logits[a]);
    return std::islessgreater(logits[a], logits[b]) ? logits[a] > logits[b] : a < b;
  };
  // The heap's top is the least likely that is kept. Nearly every later token loses to it at once.
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::make_heap(tokens, likelier);
  float least = logits[tokens.front()];
  for (auto id = static_cast<int32_t>(tokens.size()); id < std::ssize(logits); ++id) {
    if (logits[id] <= least || !likelier(id, tokens.front())) continue;
    std::ranges::pop_heap(tokens, likelier);
    tokens.back() = id;
    std::ranges::push_heap(tokens, likelier);
    least = logits[tokens.front()];
  }
  std::ranges::sort_heap(tokens, likelier);
}

}  // namespace quern
