#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace quern {

// Mono samples from -1 to 1, at the rate that it was opened with, read once from start to end.
class AudioStream {
 public:
  virtual ~AudioStream() = default;
  // Fills `samples`, unless the audio ends first. Returns how many it wrote.
  virtual size_t read(std::span<float> samples) = 0;
  // In samples, where that is known beforehand. It is for progress only, and may be a little off.
  virtual std::optional<int64_t> length() const = 0;
};

}  // namespace quern
