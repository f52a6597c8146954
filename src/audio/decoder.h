// What the readers of each format share.
#pragma once

#include <memory>
#include <string_view>

#include "audio/audio_stream.h"
#include "base/input_bytes.h"

namespace quern::audio {

// A recording in mono, at its own rate.
class Decoder : public AudioStream {
 public:
  virtual int sample_rate() const = 0;
};

// "NAME `problem`; `advice`: ffmpeg -i NAME ..."
[[noreturn]] void refuse(Code code, const InputBytes& input, std::string_view problem,
                         std::string_view advice);
[[noreturn]] void fail_joined(const InputBytes& input);
[[noreturn]] void fail_cut_short(const InputBytes& input, std::string_view evidence);
[[noreturn]] void fail_before_first_sample(const InputBytes& input);

// The right one for what the input holds.
std::unique_ptr<Decoder> open_decoder(std::unique_ptr<InputBytes> input);
// Each takes the offset of its format's first byte, which tags may come before.
std::unique_ptr<Decoder> open_mpeg(std::unique_ptr<InputBytes> input, int64_t start);
std::unique_ptr<Decoder> open_sndfile(std::unique_ptr<InputBytes> input, int64_t start);

}  // namespace quern::audio
