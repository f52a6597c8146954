#include "audio/clips.h"

#include <limits>
#include <numeric>

namespace quern {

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
  given_ = ended_ ? held_.size() : quietest_moment();
  return {start_, std::span(held_).first(given_)};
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
