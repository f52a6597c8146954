// From samples to Parakeet's logits.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/parakeet.h"
#include "runtime/instance.h"

namespace quern {

// Attention's cost grows with the square of the length, so longer audio is cut into clips.
inline constexpr int parakeet_clip_seconds = 30;

// Fails if the model's settings make no sense.
int64_t most_frames_of(const ParakeetInfo& model);
// [samples / hop, bands]: log mel power, with each band scaled to mean 0 and deviation 1 over the clip.
std::vector<float> parakeet_features(const ParakeetInfo& model, std::span<const float> samples, int threads);

// For one thread at a time.
class ParakeetEncoder {
 public:
  ParakeetEncoder(const ParakeetInfo& model, std::shared_ptr<const Program> program, int threads);

  // [steps, vocabulary] for a clip of any length up to the limit. One of under two frames has no steps.
  std::vector<float> logits(std::span<const float> samples);

 private:
  ParakeetInfo model_;
  int threads_;
  Instance instance_;
  std::vector<float> distances_;
};

}  // namespace quern
