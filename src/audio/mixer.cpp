#include "audio/mixer.h"

#include <algorithm>
#include <vector>

namespace quern::audio {

void Mixer::mix(std::span<const float> frames, std::span<float> samples, const InputBytes& input) {
  constexpr float cancelling = 0.02F;  // of the power that unrelated channels would add up to
  constexpr size_t worth_a_warning = 1 << 14;
  if (samples.empty()) return;
  const size_t channels = frames.size() / samples.size();
  std::vector<float> powers(channels);
  float apart = 0;
  float together = 0;
  for (size_t index = 0; index < samples.size(); ++index) {
    float sum = 0;
    for (size_t channel = 0; channel < channels; ++channel) {
      const float sample = frames[index * channels + channel];
      sum += sample;
      powers[channel] += sample * sample;
    }
    samples[index] = sum / static_cast<float>(channels);
    together += sum * sum;
  }
  for (const float power : powers) apart += power;
  if (!(together < cancelling * apart)) return;

  // Not the loudest, which would change from block to block, and the sign with it.
  const float loud = std::ranges::max(powers) / 2;
  const auto chosen =
      std::ranges::find_if(powers, [&](float power) { return power >= loud; }) - powers.begin();
  for (size_t index = 0; index < samples.size(); ++index) samples[index] = frames[index * channels + chosen];
  if (cancelled_ < worth_a_warning && cancelled_ + samples.size() >= worth_a_warning) {
    input.warn(
        fmt::format("has channels that cancel each other; there, only channel {} is heard", chosen + 1));
  }
  cancelled_ += samples.size();
}

}  // namespace quern::audio
