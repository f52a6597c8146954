// What the importers of Whisper's two kinds of checkpoint share.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "import/imported_model.h"

namespace quern {

struct WhisperSettings {
  struct Stack {
    uint32_t layers = 0;
    uint32_t heads = 0;
    uint32_t hidden = 0;
    uint32_t positions = 0;
  };

  // Has the control tokens and languages that OpenAI's models with this many tokens have.
  explicit WhisperSettings(uint32_t token_count);

  uint32_t tokens;
  uint32_t bands = 0;
  uint32_t width = 0;
  Stack encoder, decoder;
  uint32_t end, start, no_timestamps;
  uint32_t latest_first_timestamp = 50;
  std::vector<std::pair<std::string, int32_t>> languages;  // codes and their tokens
  std::vector<int32_t> suppressed, suppressed_first;
};

enum class WhisperNames : uint8_t { transformers, openai };

void describe_whisper(const WhisperSettings& settings, WhisperNames names, ImportedModel& model);

}  // namespace quern
