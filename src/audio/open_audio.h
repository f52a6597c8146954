// Audio from files, pipes and memory, mixed to mono and resampled as it is read.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "audio/audio_stream.h"
#include "base/input_bytes.h"

namespace quern {

// The format is known by content. Damage that shows only in decoding fails a later read.
std::unique_ptr<AudioStream> open_audio(InputSource source, int sample_rate, const Reporter& reporter);

// Mono samples at `their_rate`, which must outlive the stream.
std::unique_ptr<AudioStream> open_audio(std::span<const float> samples, int64_t their_rate, int sample_rate,
                                        std::string name);

}  // namespace quern
