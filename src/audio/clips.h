// Cuts a recording of any length into clips that a model can take whole.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audio/audio_stream.h"

namespace quern {

struct Clip {
  int64_t start = 0;  // in samples
  std::span<const float> samples;
  bool silent = false;  // too faint to hold anything
};

// The clips follow each other with no gap. A long lull makes clips of its own, since it would swamp the
// statistics that speech is normalised by. Speech that goes on too long is cut at the quietest moment of a
// clip's second half.
class ClipCutter {
 public:
  ClipCutter(AudioStream& audio, int sample_rate, int longest_seconds);

  // Valid until the next call. At the end it has no samples.
  Clip next();

 private:
  size_t next_length();
  size_t quietest_moment() const;

  AudioStream& audio_;
  size_t second_;
  size_t longest_;
  std::vector<float> held_;
  int64_t start_ = 0;
  size_t given_ = 0;
  bool ended_ = false;
  bool in_lull_ = false;
};

}  // namespace quern
