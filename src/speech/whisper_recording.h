// The part of a stream that is still needed, counted in frames of 10 ms from the stream's start.
#pragma once

#include <cstdint>
#include <vector>

#include "audio/audio_stream.h"
#include "audio/mel.h"

namespace quern {

struct Frames {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
};

// Frames that are passed in must have been reached, and not forgotten.
class Recording {
 public:
  static constexpr int sample_rate = 16000;
  static constexpr int64_t frames_per_second = 100;

  explicit Recording(AudioStream& stream) : stream_(stream) {}

  // Reads up to the frame `end`, and returns it, or the number of frames if there are fewer.
  int64_t reach(int64_t end);
  void forget_before(int64_t frame);
  // No later than the last sample read.
  double seconds_at(int64_t frame) const;

  // The first frame that is louder than digital silence and its dither, or the end.
  int64_t first_sound(Frames frames) const;
  // The first frame that is not far quieter than the loudest.
  int64_t first_loud(Frames frames) const;
  // Whether the level stays within 3 dB, as that of hiss or hum does and that of speech does not.
  bool is_steady(Frames frames) const;
  // The middle of the quietest short stretch; of equals, the last.
  int64_t best_pause(Frames frames) const;
  // Whisper's input, [total, bands], with silence after the frames.
  std::vector<float> features(Frames frames, int64_t total, const MelSpectrogram& mel, int threads) const;

 private:
  int64_t samples_read() const { return first_sample_ + std::ssize(samples_); }
  float power(int64_t frame) const;

  AudioStream& stream_;
  std::vector<float> samples_;
  int64_t first_sample_ = 0;
  bool ended_ = false;
};

}  // namespace quern
