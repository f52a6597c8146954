// Whisper's encoder and decoder, as one graph. A run with no tokens encodes windows of audio into the
// cross-attention cache, and a run with no windows decodes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/language_model.h"

namespace quern {

// The graph's symbols and inputs follow those of any decoder.
namespace whisper {

enum Symbol : uint8_t { windows = decoder::symbol_count, audio_pages, symbol_count };

enum Input : uint8_t {
  features = decoder::input_count,  // [windows, frames, bands]
  audio_slots,                      // [windows x audio positions]
  audio_positions,                  // [tokens]: the last that each sees
  audio_table_starts,               // [tokens]
  audio_page_table,                 // [audio pages]
  input_count,
};

inline constexpr int64_t frames_per_position = 2;

}  // namespace whisper

struct WhisperLanguage {
  std::string code;
  std::string names;  // in lower-case English, with slashes between
  int32_t token = 0;
};

// Ids below `end` are text. Control tokens follow, and then a timestamp for each audio position.
struct WhisperTokens {
  int32_t count = 0;
  int32_t end = 0;
  int32_t start = 0;
  int32_t no_timestamps = 0;
  int32_t latest_first_timestamp = 0;  // in audio positions
  std::vector<int32_t> suppressed;
  std::vector<int32_t> suppressed_first;
  std::vector<WhisperLanguage> languages;  // none if the model knows only English

  int32_t translate() const { return no_timestamps - 5; }
  int32_t transcribe() const { return no_timestamps - 4; }
  int32_t previous_text() const { return no_timestamps - 2; }
  int32_t no_speech() const { return no_timestamps - 1; }
  int32_t first_timestamp() const { return no_timestamps + 1; }
  bool is_timestamp(int32_t token) const { return token > no_timestamps; }
};

struct WhisperInfo {
  int64_t bands = 0;
  int64_t audio_positions = 0;  // of a window
  int64_t text_positions = 0;
  WhisperTokens tokens;

  int64_t frames() const { return audio_positions * whisper::frames_per_position; }
};

struct WhisperModel {
  WhisperInfo info;
  ir::Graph graph;  // gives logits, [output rows, tokens]
};

WhisperInfo read_whisper_info(const TensorSource& source);
// With `shows_encoder`, the encoder's result is a second output: [windows, audio positions, width].
WhisperModel build_whisper(const TensorSource& source, bool shows_encoder = false);

}  // namespace quern
