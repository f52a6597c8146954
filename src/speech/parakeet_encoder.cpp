#include "speech/parakeet_encoder.h"

#include <array>
#include <cmath>

#include "audio/mel.h"

namespace quern {
namespace {

void normalise_bands(std::vector<float>& features, size_t bands) {
  const size_t frames = features.size() / bands;
  for (size_t band = 0; band < bands; ++band) {
    double sum = 0;
    for (size_t at = band; at < features.size(); at += bands) sum += features[at];
    const double mean = sum / static_cast<double>(frames);
    double squares = 0;
    for (size_t at = band; at < features.size(); at += bands)
      squares += (features[at] - mean) * (features[at] - mean);
    const double scale = 1 / (std::sqrt(squares / static_cast<double>(frames - 1)) + 1e-5);
    for (size_t at = band; at < features.size(); at += bands)
      features[at] = static_cast<float>((features[at] - mean) * scale);
  }
}

MelSpectrogram spectrogram_of(const ParakeetInfo& model) {
  return MelSpectrogram({.sample_rate = model.sample_rate,
                         .fft_size = model.fft_size,
                         .window_size = model.window_size,
                         .hop = model.hop,
                         .bands = model.bands,
                         .periodic = false});
}

}  // namespace

int64_t most_frames_of(const ParakeetInfo& model) {
  constexpr int most_frames_a_second = 1000;
  const MelOptions options = spectrogram_of(model).options();
  if (options.sample_rate / options.hop > most_frames_a_second) {
    fail(Code::unsupported,
         "a hop of {} samples at {} Hz is over {} frames a second: check the model's settings", options.hop,
         options.sample_rate, most_frames_a_second);
  }
  return int64_t{parakeet_clip_seconds} * options.sample_rate / options.hop;
}

std::vector<float> parakeet_features(const ParakeetInfo& model, std::span<const float> samples, int threads) {
  const MelSpectrogram mel = spectrogram_of(model);
  // Zeros at both ends centre each frame on its hop.
  std::vector<float> padded(samples.size() + model.fft_size);
  for (size_t index = 0; index < samples.size(); ++index) {
    padded[model.fft_size / 2 + index] =
        samples[index] - (index > 0 ? model.preemphasis * samples[index - 1] : 0);
  }
  std::vector<float> features(samples.size() / model.hop * model.bands);
  mel.compute(padded, features, threads);
  for (float& value : features) value = std::log(value + 0x1p-24F);
  normalise_bands(features, model.bands);
  return features;
}

ParakeetEncoder::ParakeetEncoder(const ParakeetInfo& model, std::shared_ptr<const Program> program,
                                 int threads)
    : model_(model),
      threads_(threads),
      instance_(std::move(program), std::array{most_frames_of(model)}, threads) {}

std::vector<float> ParakeetEncoder::logits(std::span<const float> samples) {
  const std::array<int64_t, 1> frames = {std::ssize(samples) / model_.hop};
  const int64_t steps = model_.steps.at(frames);
  if (frames[0] < 2 || steps < 1) return {};
  const int64_t codes = (2 * steps - 1) * model_.width;
  if (codes > std::ssize(distances_)) distances_ = distance_codes(steps, model_.width);
  const std::vector<float> features = parakeet_features(model_, samples, threads_);
  std::vector<float> logits(steps * model_.vocabulary);
  instance_.run(frames,
                std::array<const void*, 2>{features.data(), &distances_[(distances_.size() - codes) / 2]},
                std::array<void*, 1>{logits.data()});
  return logits;
}

}  // namespace quern
