// The model types that can be imported. An absent config key has the default that transformers gives it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "import/config.h"
#include "import/imported_model.h"

namespace quern {

inline constexpr uint32_t max_imported_blocks = 4096;

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  std::string_view body_prefix;
  void (*describe)(const Config& config, ImportedModel& model);
};

void import_gpt2(const Config& config, ImportedModel& model);
void import_llama(const Config& config, ImportedModel& model);
void import_mistral(const Config& config, ImportedModel& model);
void import_parakeet(const Config& config, ImportedModel& model);
void import_timm(const Config& config, ImportedModel& model);
void import_whisper(const Config& config, ImportedModel& model);

inline constexpr std::array families = {
    Family{"gpt2", "gpt2", "transformer.", import_gpt2},
    Family{"llama", "llama", "model.", import_llama},
    Family{"mistral", "llama", "model.", import_mistral},
    Family{"parakeet_ctc", "parakeet", "", import_parakeet},
    Family{"timm_wrapper", "", "timm_model.", import_timm},
    Family{"whisper", "whisper", "model.", import_whisper},
};

}  // namespace quern
