#include "speech/whisper_recording.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "base/parallel.h"

namespace quern {
namespace {

constexpr int64_t hop = Recording::sample_rate / Recording::frames_per_second;
constexpr int64_t margin = 200;  // half a transform, which is centred on its frame's first sample

}  // namespace

int64_t Recording::reach(int64_t end) {
  if (const int64_t missing = end * hop - samples_read(); missing > 0 && !ended_) {
    const size_t held = samples_.size();
    samples_.resize(held + missing);
    const size_t count = stream_.read(std::span(samples_).subspan(held));
    samples_.resize(held + count);
    ended_ = static_cast<int64_t>(count) < missing;
  }
  return std::min(end, divide_up(samples_read(), hop));
}

void Recording::forget_before(int64_t frame) {
  const int64_t count = std::clamp<int64_t>(frame * hop - margin - first_sample_, 0, std::ssize(samples_));
  samples_.erase(samples_.begin(), samples_.begin() + count);
  first_sample_ += count;
}

double Recording::seconds_at(int64_t frame) const {
  return static_cast<double>(std::min(frame * hop, samples_read())) / sample_rate;
}

// About the frame's mean, since a constant offset is no sound.
float Recording::power(int64_t frame) const {
  const auto samples =
      std::span(samples_).subspan(frame * hop - first_sample_, std::min(hop, samples_read() - frame * hop));
  const float mean =
      std::accumulate(samples.begin(), samples.end(), 0.0F) / static_cast<float>(samples.size());
  float sum = 0;
  for (const float sample : samples) sum += (sample - mean) * (sample - mean);
  return sum / hop;
}

int64_t Recording::first_sound(Frames frames) const {
  constexpr float silence = 1e-8F;  // -80 dB, or three steps of 16-bit audio
  while (frames.first < frames.end && power(frames.first) < silence) ++frames.first;
  return frames.first;
}

int64_t Recording::first_loud(Frames frames) const {
  constexpr float far_quieter = 1e-3F;
  float loudest = 0;
  for (int64_t frame = frames.first; frame < frames.end; ++frame) loudest = std::max(loudest, power(frame));
  while (frames.first < frames.end && power(frames.first) < loudest * far_quieter) ++frames.first;
  return frames.first;
}

bool Recording::is_steady(Frames frames) const {
  constexpr int64_t syllable = 15;
  float least = INFINITY;
  float most = 0;
  for (int64_t first = frames.first; first + syllable <= frames.end; first += syllable) {
    float sum = 0;
    for (int64_t frame = first; frame < first + syllable; ++frame) sum += power(frame);
    least = std::min(least, sum);
    most = std::max(most, sum);
    if (most >= 2 * least) return false;
  }
  return true;
}

int64_t Recording::best_pause(Frames frames) const {
  constexpr int64_t length = 30;  // longer than the gaps inside a word
  std::vector<float> powers(frames.size());
  for (int64_t index = 0; index < frames.size(); ++index) powers[index] = power(frames.first + index);
  int64_t best = frames.end;
  float least = INFINITY;
  for (int64_t index = 0; index + length <= frames.size(); ++index) {
    const float sum = std::accumulate(powers.begin() + index, powers.begin() + index + length, 0.0F);
    if (sum > least) continue;
    least = sum;
    best = frames.first + index + length / 2;
  }
  return best;
}

std::vector<float> Recording::features(Frames frames, int64_t total, const MelSpectrogram& mel,
                                       int threads) const {
  const int64_t heard = std::min(total, frames.size() + divide_up(margin, hop));
  const int64_t first = frames.first * hop - margin;
  const int64_t end = std::min(frames.end * hop, samples_read());
  std::vector<float> padded((heard - 1) * hop + 2 * margin);
  // The recording is mirrored at its start.
  const int64_t mirrored = std::max<int64_t>(-first, 0);
  for (int64_t index = 0; index < mirrored; ++index) {
    if (const int64_t sample = -first - index; sample < end) padded[index] = samples_[sample - first_sample_];
  }
  std::copy_n(samples_.begin() + (first + mirrored - first_sample_),
              std::min<int64_t>(std::ssize(padded), end - first) - mirrored, padded.begin() + mirrored);

  constexpr float least_level = -10;
  constexpr float range = 8;  // in powers of ten, below the window's highest
  std::vector<float> levels(total * mel.options().bands, least_level);
  // A GPU waits for this, so the threads take the logarithms too.
  constexpr int64_t share = 128;  // frames
  const int64_t bands = mel.options().bands;
  std::vector<float> highest(divide_up(heard, share));
  parallel_for(threads, std::ssize(highest), [&](int64_t index, int) {
    const int64_t start = index * share;
    const std::span<float> own =
        std::span(levels).subspan(start * bands, std::min(share, heard - start) * bands);
    mel.compute(std::span(padded).subspan(start * hop), own);
    for (float& value : own) value = std::max(least_level, std::log10(value));
    highest[index] = std::ranges::max(own);
  });
  const float floor = std::ranges::max(highest) - range;
  for (float& level : levels) level = (std::max(level, floor) + 4) / 4;
  return levels;
}

}  // namespace quern
