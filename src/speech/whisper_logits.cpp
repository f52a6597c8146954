#include "speech/whisper_logits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"

namespace quern {
namespace {

constexpr float ruled_out = -std::numeric_limits<float>::infinity();

// Separate lanes let the compiler use vectors without reordering a sum.
using Lanes = std::array<float, 16>;

template <class Step>
Lanes fold(std::span<const float> values, float start, Step step) {
  Lanes lanes;
  lanes.fill(start);
  for (; values.size() >= lanes.size(); values = values.subspan(lanes.size())) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = step(lanes[lane], values[lane]);
  }
  for (const float value : values) lanes[0] = step(lanes[0], value);
  return lanes;
}

float highest_of(std::span<const float> values) {
  return std::ranges::max(
      fold(values, ruled_out, [](float best, float value) { return best > value ? best : value; }));
}

// For x <= 0, to five digits, and never below 2^-100. NaN stays NaN.
inline float power_of_two(float x) {
  // Of two negative floats, the lower has the larger bits. Compilers keep a branch for a choice between
  // floats.
  const uint32_t bits = std::bit_cast<uint32_t>(x);
  const uint32_t lowest = std::bit_cast<uint32_t>(-100.0F);
  const uint32_t too_low = 0 - static_cast<uint32_t>(x < -100.0F);
  x = std::bit_cast<float>((bits & ~too_low) | (lowest & too_low));
  constexpr float rounder = 0x1.8p23F;  // leaves the nearest whole number in the sum's low bits
  const float shifted = x + rounder;
  const float y = (x - (shifted - rounder)) * std::numbers::ln2_v<float>;
  const float series = 1 + y * (1 + y * (1.0F / 2 + y * (1.0F / 6 + y * (1.0F / 24 + y * (1.0F / 120)))));
  return series * std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
}

// The sum of exp((logit - highest) / temperature).
float weight_of(std::span<const float> logits, float highest, float temperature) {
  const float scale = std::numbers::log2e_v<float> / temperature;
  const auto add = [=](float sum, float logit) { return sum + power_of_two((logit - highest) * scale); };
  float total = 0;
  for (const float sum : fold(logits, 0, add)) total += sum;
  return total;
}

[[noreturn]] void fail_not_finite() {
  fail(Code::bad_file,
       "the model gives logits that are not finite: its weights are damaged, download it again");
}

void rule_out(std::span<float> logits, int64_t first, int64_t end) {
  end = std::min<int64_t>(end, std::ssize(logits));
  if (first < end) std::ranges::fill(logits.subspan(first, end - first), ruled_out);
}

void apply_timestamp_rules(const WhisperTokens& tokens, std::span<const int32_t> text,
                           std::span<float> logits) {
  const int32_t first = tokens.first_timestamp();
  if (text.empty()) {
    rule_out(logits, 0, first);
    rule_out(logits, first + tokens.latest_first_timestamp + 1, tokens.count);
    return;
  }
  const auto is_timestamp = [&](int32_t token) { return tokens.is_timestamp(token); };
  const int32_t latest = *std::find_if(text.rbegin(), text.rend(), is_timestamp);
  if (!is_timestamp(text.back())) {
    rule_out(logits, first, latest + 1);
  } else if (text.size() == 1 || is_timestamp(text[text.size() - 2])) {
    rule_out(logits, first, tokens.count);
  } else {
    rule_out(logits, 0, tokens.end);
    rule_out(logits, first, latest);
  }
  if (log_sum_exp(logits.subspan(first)) > highest_of(logits.first(first))) rule_out(logits, 0, first);
}

}  // namespace

float log_sum_exp(std::span<const float> logits) {
  const float highest = highest_of(logits);
  if (highest == ruled_out) return ruled_out;
  const float result = highest + std::log(weight_of(logits, highest, 1));
  if (!std::isfinite(result)) fail_not_finite();
  return result;
}

int32_t most_likely(std::span<const float> logits) {
  const float highest = highest_of(logits);
  if (!std::isfinite(highest)) fail_not_finite();
  return static_cast<int32_t>(std::ranges::find(logits, highest) - logits.begin());
}

int32_t sample(std::span<const float> logits, float temperature, double chance) {
  constexpr size_t block = 256;
  const int32_t best = most_likely(logits);
  const auto weight = [&](size_t first, size_t count) {
    return weight_of(logits.subspan(first, std::min(count, logits.size() - first)), logits[best],
                     temperature);
  };
  double left = chance * weight(0, logits.size());
  size_t token = 0;
  for (const size_t step : {block, size_t{1}}) {
    for (; token < logits.size(); token += step) {
      const float part = weight(token, step);
      if (part > left) break;
      left -= part;
    }
  }
  // Rounding can leave a little weight over.
  return token < logits.size() && logits[token] != ruled_out ? static_cast<int32_t>(token) : best;
}

void apply_rules(const WhisperTokens& tokens, bool timestamps, std::span<const int32_t> text,
                 std::span<float> logits) {
  for (const int32_t token : tokens.suppressed) logits[token] = ruled_out;
  if (text.empty()) {
    for (const int32_t token : tokens.suppressed_first) logits[token] = ruled_out;
  }
  rule_out(logits, tokens.end + 1, timestamps ? tokens.first_timestamp() : tokens.count);
  if (timestamps) apply_timestamp_rules(tokens, text, logits);
}

}  // namespace quern
