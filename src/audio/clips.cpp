#include "audio/clips.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace quern {
namespace {

// Four steps of 16-bit audio: a muted input or an edit, since any room is louder.
constexpr float faintest = 0x1p-13F;

float peak_of(std::span<const float> samples) {
  float peak = 0;
  for (const float sample : samples) peak = std::max(peak, std::abs(sample));
  return peak;
}

}  // namespace

ClipCutter::ClipCutter(AudioStream& audio, int sample_rate, int longest_seconds)
    : audio_(audio), second_(sample_rate), longest_(second_ * longest_seconds) {}

Clip ClipCutter::next() {
  held_.erase(held_.begin(), held_.begin() + static_cast<ptrdiff_t>(given_));
  start_ += static_cast<int64_t>(given_);
  if (!ended_) {
    const size_t kept = held_.size();
    held_.resize(longest_ + 1);  // the extra sample shows whether the rest fits
    held_.resize(kept + audio_.read(std::span(held_).subspan(kept)));
    ended_ = held_.size() <= longest_;
  }
  given_ = held_.empty() ? 0 : next_length();
  const auto samples = std::span(held_).first(given_);
  return {start_, samples, peak_of(samples) <= faintest};
}

size_t ClipCutter::next_length() {
  const size_t long_lull = 2 * second_;
  const size_t margin = second_ / 4;  // of a lull, left beside the sound
  const float level = std::max(peak_of(held_) / 64, faintest);
  const auto is_quiet = [level](float sample) { return std::abs(sample) <= level; };
  const auto sound = std::ranges::find_if_not(held_, is_quiet);
  const auto lead = static_cast<size_t>(sound - held_.begin());
  if (ended_ && lead == held_.size()) return lead;
  in_lull_ = lead > (in_lull_ ? margin : long_lull);
  if (in_lull_) return lead - margin;

  const auto lull =
      std::ranges::search_n(sound, held_.end(), static_cast<ptrdiff_t>(long_lull), true, {}, is_quiet);
  in_lull_ = !lull.empty();
  if (in_lull_) return lull.begin() - held_.begin() + margin;
  return ended_ ? held_.size() : quietest_moment();
}

size_t ClipCutter::quietest_moment() const {
  const size_t reach = second_ / 5;  // on each side: more than a stop consonant's silence
  double least = std::numeric_limits<double>::infinity();
  size_t best = longest_;
  // From the end, so that of equal moments the latest wins. A second is left, so that no last clip is tiny.
  for (size_t middle = longest_ - second_; middle >= longest_ / 2; middle -= second_ / 20) {
    const float* first = &held_[middle - reach];
    const double energy = std::inner_product(first, first + 2 * reach, first, 0.0);
    if (energy >= least) continue;
    least = energy;
    best = middle;
  }
  return best;
}

}  // namespace quern
