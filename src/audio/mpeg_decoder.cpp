// libsndfile decodes MP3 with libmpg123 too, but lets it print, and stops at a length that may be only a
// guess.
#include <mpg123.h>

#include <algorithm>
#include <vector>

#include "audio/decoder.h"
#include "audio/mixer.h"
#include "base/numbers.h"

namespace quern::audio {
namespace {

class MpegDecoder final : public Decoder {
 public:
  MpegDecoder(std::unique_ptr<InputBytes> input, int64_t start) : input_(std::move(input)), offset_(start) {
    if (!handle_) throw std::bad_alloc();
    input_->only_forwards();
    check(mpg123_param(handle_.get(), MPG123_ADD_FLAGS,
                       MPG123_QUIET | MPG123_FORCE_STEREO | MPG123_SKIP_ID3V2, 0));
    check(mpg123_param(handle_.get(), MPG123_RESYNC_LIMIT, -1, 0));  // tags of any size may follow the frames
    check(mpg123_format_none(handle_.get()));
    check(mpg123_format2(handle_.get(), 0, MPG123_STEREO, MPG123_ENC_FLOAT_32));
    check(mpg123_open_feed(handle_.get()));
    if (!decode_frame()) fail_before_first_sample(*input_);

    // Only an encoder's own header gives the true length.
    long delay = -1;
    mpg123_getstate(handle_.get(), MPG123_ENC_DELAY, &delay, nullptr);
    const auto whole = input_->known_size();
    if (delay >= 0 && mpg123_framelength(handle_.get()) > 1) promised_ = mpg123_length(handle_.get());
    if (whole) mpg123_set_filesize(handle_.get(), *whole - start);
    if (whole || promised_ > 0) length_ = std::max<int64_t>(mpg123_length(handle_.get()), 0);
  }

  int sample_rate() const override { return static_cast<int>(rate_); }
  std::optional<int64_t> length() const override { return length_; }

  size_t read(std::span<float> samples) override {
    size_t done = 0;
    while (done < samples.size() && (!frame_.empty() || decode_frame())) {
      const size_t count = std::min(frame_.size(), samples.size() - done);
      std::copy_n(frame_.begin(), count, &samples[done]);
      frame_ = frame_.subspan(count);
      done += count;
    }
    constexpr int64_t slack = int64_t{2} * 1152;  // encoders disagree on whether the header is a frame
    if (done < samples.size() && decoded_ + slack < promised_) {
      fail_cut_short(*input_,
                     fmt::format("it has {:.2f} of {:.2f} seconds", seconds(decoded_), seconds(promised_)));
    }
    return done;
  }

 private:
  double seconds(int64_t samples) const { return static_cast<double>(samples) / static_cast<double>(rate_); }

  void check(int status) const {
    if (status == MPG123_OK) return;
    refuse(Code::bad_file, *input_, fmt::format("is damaged ({})", mpg123_strerror(handle_.get())),
           "try to convert it with");
  }

  // False at the end.
  bool decode_frame() {
    while (frame_.empty()) {
      unsigned char* bytes = nullptr;
      size_t size = 0;
      const int status = mpg123_decode_frame(handle_.get(), nullptr, &bytes, &size);
      if (status == MPG123_DONE || (status == MPG123_NEED_MORE && !feed())) return false;
      if (status == MPG123_NEW_FORMAT) {
        take_rate();
      } else if (status != MPG123_NEED_MORE) {
        check(status);
        note_skipped_bytes();
        mixed_.resize(size / sizeof(float) / 2);
        mixer_.mix({reinterpret_cast<const float*>(bytes), 2 * mixed_.size()}, mixed_, *input_);
        frame_ = mixed_;
      }
    }
    decoded_ += std::ssize(frame_);
    return true;
  }

  void note_skipped_bytes() {
    constexpr int64_t harmless = 1024;  // a few frames, or the tags between joined files
    mpg123_frameinfo frame = {};
    check(mpg123_info(handle_.get(), &frame));
    const int64_t position = mpg123_framepos(handle_.get());
    const int64_t before = skipped_;
    if (frame_end_ > 0) skipped_ += std::max<int64_t>(position - frame_end_, 0);
    frame_end_ = position + frame.framesize;
    if (before > harmless || skipped_ <= harmless) return;
    input_->warn(
        fmt::format("has {} bytes that are not sound by {:.2f} seconds: if it is damaged, words are "
                    "missing and later times are early",
                    with_commas(skipped_), seconds(decoded_)));
  }

  bool feed() {
    const std::string piece = input_->read(offset_, 1 << 14);
    offset_ += std::ssize(piece);
    if (!piece.empty())
      check(mpg123_feed(handle_.get(), reinterpret_cast<const uint8_t*>(piece.data()), piece.size()));
    return !piece.empty();
  }

  void take_rate() {
    long rate = 0;
    check(mpg123_getformat(handle_.get(), &rate, nullptr, nullptr));
    if (decoded_ > 0 && rate != rate_) {
      refuse(Code::unsupported, *input_,
             fmt::format("changes from {} to {} Hz after {:.2f} seconds", rate_, rate, seconds(decoded_)),
             "convert it with");
    }
    rate_ = rate;
  }

  std::unique_ptr<InputBytes> input_;
  int64_t offset_;
  std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)> handle_{mpg123_new(nullptr, nullptr),
                                                                   mpg123_delete};
  Mixer mixer_;
  std::vector<float> mixed_;
  std::span<const float> frame_;  // what is left of `mixed_`
  int64_t frame_end_ = 0;         // in bytes
  int64_t skipped_ = 0;
  long rate_ = 0;
  std::optional<int64_t> length_;
  int64_t promised_ = 0;
  int64_t decoded_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_mpeg(std::unique_ptr<InputBytes> input, int64_t start) {
  return std::make_unique<MpegDecoder>(std::move(input), start);
}

}  // namespace quern::audio
