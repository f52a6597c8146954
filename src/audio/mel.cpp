#include "audio/mel.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"

namespace quern {
namespace {

// Slaney's scale is linear up to 1,000 Hz, which is 15 mels. Above that, 27 mels multiply it by 6.4.
constexpr double knee_hertz = 1000;
constexpr double knee_mels = 15;

double to_mels(double hertz) {
  if (hertz < knee_hertz) return hertz / knee_hertz * knee_mels;
  return knee_mels + 27 * std::log(hertz / knee_hertz) / std::log(6.4);
}

double to_hertz(double mels) {
  if (mels < knee_mels) return mels / knee_mels * knee_hertz;
  return knee_hertz * std::pow(6.4, (mels - knee_mels) / 27);
}

MelOptions checked(const MelOptions& options) {
  const auto within = [](int value, int least, int most) { return value >= least && value <= most; };
  if (!within(options.sample_rate, 1000, 384000) || !within(options.fft_size, 4, 16384) ||
      options.fft_size % 2 != 0 || !within(options.window_size, 2, options.fft_size) ||
      !within(options.hop, 1, options.fft_size) || !within(options.bands, 1, 1024)) {
    fail(Code::unsupported,
         "there is no spectrogram of {} bands at {} Hz with an FFT of {}, a window of {} and a hop of {}: "
         "check the model's settings",
         options.bands, options.sample_rate, options.fft_size, options.window_size, options.hop);
  }
  return options;
}

}  // namespace

MelSpectrogram::MelSpectrogram(const MelOptions& options)
    : options_(checked(options)), window_(options.fft_size), filters_(options.bands) {
  const int period = options.periodic ? options.window_size : options.window_size - 1;
  for (int place = 0; place < options.window_size; ++place) {
    window_[(options.fft_size - options.window_size) / 2 + place] =
        static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * place / period));
  }
  const double step = to_mels(options.sample_rate / 2.0) / (options.bands + 1);
  for (int band = 0; band < options.bands; ++band) {
    const double low = to_hertz(step * band);
    const double peak = to_hertz(step * (band + 1));
    const double high = to_hertz(step * (band + 2));
    Filter& filter = filters_[band];
    for (int bin = 0; bin <= options.fft_size / 2; ++bin) {
      const double hertz = static_cast<double>(bin) * options.sample_rate / options.fft_size;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_bin = bin;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
}

int64_t MelSpectrogram::frames_in(int64_t samples) const {
  return samples < options_.fft_size ? 0 : (samples - options_.fft_size) / options_.hop + 1;
}

void MelSpectrogram::compute(std::span<const float> samples, std::span<float> power, int threads) const {
  constexpr int64_t share = 256;  // frames: about a millisecond's work
  const int64_t frames = std::ssize(power) / options_.bands;
  if (frames > frames_in(std::ssize(samples))) {
    fail(Code::internal, "{} samples are too few for {} frames", samples.size(), frames);
  }
  parallel_for(threads, (frames + share - 1) / share, [&](int64_t index, int) {
    const int64_t first = index * share;
    compute_frames(samples.subspan(first * options_.hop),
                   power.subspan(first * options_.bands, std::min(share, frames - first) * options_.bands));
  });
}

void MelSpectrogram::compute_frames(std::span<const float> samples, std::span<float> power) const {
  // A plan holds scratch memory, so threads cannot share one.
  const auto release = [](kiss_fftr_cfg plan) { kiss_fftr_free(plan); };
  const std::unique_ptr<kiss_fftr_state, decltype(release)> plan(
      kiss_fftr_alloc(options_.fft_size, 0, nullptr, nullptr));
  if (!plan) throw std::bad_alloc();
  std::vector<float> frame(window_.size());
  std::vector<kiss_fft_cpx> spectrum(window_.size() / 2 + 1);
  std::vector<float> bins(spectrum.size());
  auto output = power.begin();
  for (auto input = samples.begin(); output != power.end(); input += options_.hop) {
    std::transform(window_.begin(), window_.end(), input, frame.begin(), std::multiplies());
    kiss_fftr(plan.get(), frame.data(), spectrum.data());
    std::ranges::transform(spectrum, bins.begin(), [](kiss_fft_cpx z) { return z.r * z.r + z.i * z.i; });
    for (const Filter& filter : filters_) {
      *output++ =
          std::inner_product(filter.weights.begin(), filter.weights.end(), &bins[filter.first_bin], 0.0F);
    }
  }
}

}  // namespace quern
