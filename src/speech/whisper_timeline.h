#pragma once

#include "speech/whisper_decoder.h"

namespace quern {

// Moves windows through a recording, and gives their segments in order.
void transcribe_windows(AudioStream& audio, WhisperDecoder& decoder, const WhisperInfo& info,
                        const Tokenizer& tokenizer, const TranscribeOptions& options,
                        const std::function<void(const Segment&)>& on_segment, const Reporter& reporter);

}  // namespace quern
