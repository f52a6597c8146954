#include <sndfile.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <vector>

#include "audio/container.h"
#include "audio/decoder.h"
#include "audio/mixer.h"
#include "audio/trailer.h"

namespace quern::audio {
namespace {

// The part of the input that libsndfile sees as its file.
struct VirtualFile {
  InputBytes* input = nullptr;
  int64_t start = 0;
  int64_t size = 0;
  int64_t position = 0;
  std::exception_ptr failure;  // it must not unwind through C

  static VirtualFile& from(void* user) { return *static_cast<VirtualFile*>(user); }

  int64_t seek(int64_t offset, int origin) {
    const int64_t base = origin == SEEK_SET ? 0 : origin == SEEK_CUR ? position : size;
    if (offset < -base) return -1;
    return position = base + std::min(offset, size - base);
  }

  int64_t read(void* bytes, int64_t count) noexcept {
    try {
      if (failure || count <= 0) return 0;
      const auto wanted = static_cast<size_t>(std::min(count, size - position));
      const auto done =
          static_cast<int64_t>(input->read(start + position, std::span(static_cast<char*>(bytes), wanted)));
      position += done;
      return done;
    } catch (...) {
      failure = std::current_exception();
      return 0;
    }
  }
};

class SndfileDecoder final : public Decoder {
 public:
  SndfileDecoder(std::unique_ptr<InputBytes> input, int64_t start) : input_(std::move(input)) {
    if (const auto raw = examine_container(*input_, start)) {
      open_raw(*raw);
    } else {
      open(start, input_->size() - start);
      if (info_.frames < SF_COUNT_MAX) length_ = info_.frames;
      // Ogg's length comes from its last page, whatever its first.
      if ((info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC) promised_ = length_.value_or(0);
    }
    frames_.resize(size_t{1} << 14);  // libsndfile allows 1,024 channels
  }

  int sample_rate() const override { return info_.samplerate; }
  std::optional<int64_t> length() const override { return length_; }

  size_t read(std::span<float> samples) override {
    const auto channels = static_cast<size_t>(info_.channels);
    size_t done = 0;
    while (done < samples.size() && !ended_) {
      const size_t count = decode(std::min(samples.size() - done, frames_.size() / channels));
      mixer_.mix(std::span(frames_).first(count * channels), samples.subspan(done, count), *input_);
      done += count;
    }
    return done;
  }

 private:
  void open_raw(const RawSamples& raw) {
    constexpr int64_t endless = int64_t{1} << 60;
    info_ = {.samplerate = raw.sample_rate,
             .channels = raw.channels,
             .format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | raw.encoding};
    input_->only_forwards();
    const auto whole = input_->known_size();
    open(raw.offset, raw.bytes.value_or(whole ? *whole - raw.offset : endless));
    if (raw.bytes || whole) length_ = file_.size / raw.frame_bytes;
    promised_ = raw.bytes.value_or(0) / raw.frame_bytes;
    trailer_unseen_ = raw.bytes && !whole;
  }

  void open(int64_t start, int64_t size) {
    file_ = {input_.get(), start, size};
    SF_VIRTUAL_IO calls{.get_filelen = [](void* user) -> sf_count_t { return VirtualFile::from(user).size; },
                        .seek = [](sf_count_t offset, int origin, void* user) -> sf_count_t {
                          return VirtualFile::from(user).seek(offset, origin);
                        },
                        .read = [](void* bytes, sf_count_t count, void* user) -> sf_count_t {
                          return VirtualFile::from(user).read(bytes, count);
                        },
                        .tell = [](void* user) -> sf_count_t { return VirtualFile::from(user).position; }};
    static std::mutex opening;  // libsndfile keeps the reason for a failure in a global
    const std::scoped_lock lock(opening);
    handle_.reset(sf_open_virtual(&calls, SFM_READ, &info_, &file_));
    if (file_.failure) std::rethrow_exception(file_.failure);
    if (!handle_) fail_damaged();
  }

  size_t decode(size_t most) {
    const sf_count_t count =
        std::max<sf_count_t>(sf_readf_float(handle_.get(), frames_.data(), static_cast<sf_count_t>(most)), 0);
    if (file_.failure) std::rethrow_exception(file_.failure);
    decoded_ += count;
    ended_ = static_cast<size_t>(count) < most;
    const bool failed = sf_error(handle_.get()) != SF_ERR_NO_ERROR;
    if (ended_ && decoded_ < promised_ && (!failed || file_.position == file_.size)) {
      const double rate = info_.samplerate;
      fail_cut_short(*input_,
                     fmt::format("it has {:.2f} of {:.2f} seconds", static_cast<double>(decoded_) / rate,
                                 static_cast<double>(promised_) / rate));
    }
    // A tag after the last frame upsets the FLAC decoder, and harms nothing.
    if (failed && (promised_ == 0 || decoded_ < promised_)) fail_damaged();
    if (ended_ && trailer_unseen_) check_trailer(*input_, file_.start + file_.position);
    return static_cast<size_t>(count);
  }

  [[noreturn]] void fail_damaged() const {
    std::string_view reason = sf_strerror(handle_.get());
    if (reason.ends_with('.')) reason.remove_suffix(1);
    refuse(Code::bad_file, *input_,
           fmt::format("is damaged, cut short or in an encoding that quern cannot read ({})", reason),
           "try to convert it with");
  }

  std::unique_ptr<InputBytes> input_;
  VirtualFile file_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> handle_{nullptr, sf_close};
  std::vector<float> frames_;
  Mixer mixer_;
  std::optional<int64_t> length_;
  int64_t promised_ = 0;
  int64_t decoded_ = 0;
  bool ended_ = false;
  bool trailer_unseen_ = false;  // a pipe shows it only after the samples
};

}  // namespace

std::unique_ptr<Decoder> open_sndfile(std::unique_ptr<InputBytes> input, int64_t start) {
  return std::make_unique<SndfileDecoder>(std::move(input), start);
}

}  // namespace quern::audio
