#include "speech/whisper_background.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace quern {

int64_t background_frames(std::span<const float> features, int64_t bands) {
  constexpr int64_t syllable = 20;
  constexpr int64_t edge = 3;  // frames whose transform reaches past the sound
  // Eighths of the bands. The last two lie above 4 kHz, where codecs leave holes.
  constexpr int64_t groups = 6;
  constexpr float widest_range = 6.0F / 40;  // 6 dB; over 30 s, noise wanders by about 4
  const int64_t width = bands / 8;
  const int64_t frames = std::ssize(features) / bands;
  if (width == 0 || frames < syllable + 4 * edge) return 0;

  int64_t unchanged = frames;
  std::vector<double> totals(frames + 1);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t frame = 0; frame < unchanged; ++frame) {
      const auto levels = features.subspan(frame * bands + group * width, width);
      totals[frame + 1] = std::accumulate(levels.begin(), levels.end(), totals[frame]);
    }
    double lowest = INFINITY;
    double highest = -lowest;
    for (int64_t end = edge + syllable; end <= std::min(unchanged, frames - edge); ++end) {
      const double level = (totals[end] - totals[end - syllable]) / static_cast<double>(syllable * width);
      lowest = std::min(lowest, level);
      highest = std::max(highest, level);
      if (highest - lowest > widest_range) unchanged = end - 1;
    }
  }
  return unchanged;
}

}  // namespace quern
