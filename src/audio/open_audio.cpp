#include "audio/open_audio.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "audio/decoder.h"
#include "audio/resampler.h"
#include "base/numbers.h"

namespace quern {
namespace {

constexpr int lowest_rate = 1000;
constexpr int highest_rate = 1536000;
// A float recorder may peak well over 1. Far beyond that, a spectrum's power would overflow.
constexpr float loudest_sample = 0x1p32F;
// Of a block's mean. Speech on the scale of 16-bit integers is in the hundreds, and models hear nothing in
// it.
constexpr float loudest_level = 16;

void check_rate(int64_t rate, std::string_view name, Code code) {
  if (rate >= lowest_rate && rate <= highest_rate) return;
  fail(code, "{} has a sample rate of {} Hz: resample it to between {} and {}", name, rate,
       with_commas(lowest_rate), with_commas(highest_rate));
}

class SamplesInMemory final : public audio::Decoder {
 public:
  SamplesInMemory(std::span<const float> samples, int rate)
      : rest_(samples), length_(std::ssize(samples)), rate_(rate) {}

  int sample_rate() const override { return rate_; }
  std::optional<int64_t> length() const override { return length_; }

  size_t read(std::span<float> samples) override {
    const size_t count = std::min(samples.size(), rest_.size());
    std::copy_n(rest_.begin(), count, samples.begin());
    rest_ = rest_.subspan(count);
    return count;
  }

 private:
  std::span<const float> rest_;
  int64_t length_;
  int rate_;
};

// A decoder's samples, checked and at the model's rate.
class ConvertedStream final : public AudioStream {
 public:
  // Faults in the samples are errors with this code.
  ConvertedStream(std::unique_ptr<audio::Decoder> decoder, int rate, std::string name, Code code)
      : decoder_(std::move(decoder)), rate_(rate), name_(std::move(name)), code_(code) {
    const int theirs = decoder_->sample_rate();
    check_rate(theirs, name_, code_);
    if (theirs != rate) resample_ = audio::make_resampler(theirs, rate, name_);
    refill();
    if (waiting_.empty()) fail(code_, "{} holds no samples: give a recording", name_);
  }

  std::optional<int64_t> length() const override {
    const auto theirs = decoder_->length();
    if (!theirs || *theirs > int64_t{1} << 48) return std::nullopt;
    return std::llround(static_cast<double>(*theirs) * rate_ / decoder_->sample_rate());
  }

  size_t read(std::span<float> samples) override {
    size_t done = 0;
    while (done < samples.size()) {
      if (waiting_.empty() && !ended_) refill();
      const bool draining = waiting_.empty();
      const size_t count = convert(samples.subspan(done));
      if (count == 0 && draining) break;
      done += count;
    }
    return done;
  }

 private:
  void refill() {
    waiting_ = std::span(buffer_).first(decoder_->read(buffer_));
    ended_ = waiting_.size() < buffer_.size();
    const auto odd =
        std::ranges::find_if(waiting_, [](float sample) { return !(std::abs(sample) <= loudest_sample); });
    if (odd != waiting_.end()) {
      fail(code_, "{} has the sample {} at {:.3f} seconds: samples should lie from -1 to 1", name_, *odd,
           static_cast<double>(decoded_ + (odd - waiting_.begin())) / decoder_->sample_rate());
    }
    const float total = std::transform_reduce(waiting_.begin(), waiting_.end(), 0.0F, std::plus(),
                                              [](float sample) { return std::abs(sample); });
    if (total > loudest_level * static_cast<float>(waiting_.size())) {
      fail(code_,
           "{} has samples of about {:.0f} at {:.1f} seconds, and they should lie from -1 to 1: if they were "
           "16-bit integers, divide them by 32768",
           name_, total / static_cast<float>(waiting_.size()),
           static_cast<double>(decoded_) / decoder_->sample_rate());
    }
    decoded_ += std::ssize(waiting_);
  }

  // With nothing waiting, this drains the resampler.
  size_t convert(std::span<float> samples) {
    if (resample_) return resample_(waiting_, samples);
    const size_t count = std::min(samples.size(), waiting_.size());
    std::copy_n(waiting_.begin(), count, samples.begin());
    waiting_ = waiting_.subspan(count);
    return count;
  }

  std::unique_ptr<audio::Decoder> decoder_;
  int rate_;
  std::string name_;
  Code code_;
  audio::Resampler resample_;
  std::vector<float> buffer_ = std::vector<float>(8192);
  std::span<const float> waiting_;
  int64_t decoded_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<AudioStream> open_audio(InputSource source, int sample_rate, const Reporter& reporter) {
  auto input = std::make_unique<InputBytes>(std::move(source), reporter);
  std::string name = input->name();
  return std::make_unique<ConvertedStream>(audio::open_decoder(std::move(input)), sample_rate,
                                           std::move(name), Code::bad_file);
}

std::unique_ptr<AudioStream> open_audio(std::span<const float> samples, int64_t their_rate, int sample_rate,
                                        std::string name) {
  check_rate(their_rate, name, Code::invalid_argument);
  return std::make_unique<ConvertedStream>(
      std::make_unique<SamplesInMemory>(samples, static_cast<int>(their_rate)), sample_rate, std::move(name),
      Code::invalid_argument);
}

}  // namespace quern
