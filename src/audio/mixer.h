#pragma once

#include <cstdint>
#include <span>

#include "base/input_bytes.h"

namespace quern::audio {

// Averages channels, except where they cancel, as when one is wired backwards. There it takes just one.
class Mixer {
 public:
  // `frames` holds the same number of channels for each of `samples`. A warning goes to `input`.
  void mix(std::span<const float> frames, std::span<float> samples, const InputBytes& input);

 private:
  size_t cancelled_ = 0;  // samples
};

}  // namespace quern::audio
