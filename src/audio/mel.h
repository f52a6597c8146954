// Power mel spectrograms, with Slaney's scale and filters of equal area from 0 Hz to half the sample rate.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern {

struct MelOptions {
  int sample_rate = 16000;
  int fft_size = 400;     // even
  int window_size = 400;  // a shorter Hann window lies in the middle of the frame
  int hop = 160;
  int bands = 80;
  bool periodic = true;  // false: the window is symmetric, with a zero at both ends
};

// Immutable: any number of threads may use one.
class MelSpectrogram {
 public:
  // Fails for options that make no sense.
  explicit MelSpectrogram(const MelOptions& options);

  const MelOptions& options() const { return options_; }
  // Frame i is the fft_size samples from i x hop. Nothing is padded.
  int64_t frames_in(int64_t samples) const;
  // Fills `power`, [frames, bands], for as many frames as it has room for, which `samples` must hold. The
  // result does not depend on `threads`.
  void compute(std::span<const float> samples, std::span<float> power, int threads = 1) const;

 private:
  struct Filter {
    int first_bin = 0;
    std::vector<float> weights;
  };

  void compute_frames(std::span<const float> samples, std::span<float> power) const;

  MelOptions options_;
  std::vector<float> window_;  // of fft_size
  std::vector<Filter> filters_;
};

}  // namespace quern
