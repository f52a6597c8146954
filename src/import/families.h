// The model types that can be imported. An absent config key has the default that transformers gives it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "import/config.h"
#include "import/imported_model.h"

namespace quern {

inline constexpr uint32_t max_imported_blocks = 4096;
inline constexpr uint32_t max_imported_head_size = 65536;

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  std::string_view body_prefix;
  void (*describe)(const Config& config, ImportedModel& model);
};

void import_bert(const Config& config, ImportedModel& model);
void import_gemma2(const Config& config, ImportedModel& model);
void import_gemma3(const Config& config, ImportedModel& model);
void import_gemma4(const Config& config, ImportedModel& model);
void import_gemma4_unified(const Config& config, ImportedModel& model);
void import_gpt2(const Config& config, ImportedModel& model);
void import_gpt_oss(const Config& config, ImportedModel& model);
void import_llama(const Config& config, ImportedModel& model);
void import_mistral(const Config& config, ImportedModel& model);
void import_mixtral(const Config& config, ImportedModel& model);
void import_nomic_bert(const Config& config, ImportedModel& model);
void import_parakeet(const Config& config, ImportedModel& model);
void import_phi3(const Config& config, ImportedModel& model);
void import_qwen2(const Config& config, ImportedModel& model);
void import_qwen3(const Config& config, ImportedModel& model);
void import_qwen3_moe(const Config& config, ImportedModel& model);
void import_qwen35(const Config& config, ImportedModel& model);
void import_qwen35_moe(const Config& config, ImportedModel& model);
void import_timm(const Config& config, ImportedModel& model);
void import_whisper(const Config& config, ImportedModel& model);

inline constexpr std::array families = {
    Family{"bert", "bert", "bert.", import_bert},
    Family{"gemma2", "gemma2", "model.", import_gemma2},
    Family{"gemma3", "gemma3", "model.", import_gemma3},
    Family{"gemma3_text", "gemma3", "model.", import_gemma3},
    Family{"gemma4", "gemma4", "model.", import_gemma4},
    Family{"gemma4_text", "gemma4", "model.", import_gemma4},
    Family{"gemma4_unified", "gemma4", "model.", import_gemma4_unified},
    Family{"gemma4_unified_text", "gemma4", "model.", import_gemma4_unified},
    Family{"gpt2", "gpt2", "transformer.", import_gpt2},
    Family{"gpt_oss", "gpt-oss", "model.", import_gpt_oss},
    Family{"llama", "llama", "model.", import_llama},
    Family{"mistral", "llama", "model.", import_mistral},
    Family{"mixtral", "llama", "model.", import_mixtral},
    Family{"nomic_bert", "nomic-bert", "nomic_bert.", import_nomic_bert},
    Family{"parakeet_ctc", "parakeet", "", import_parakeet},
    Family{"phi3", "phi3", "model.", import_phi3},
    Family{"qwen2", "qwen2", "model.", import_qwen2},
    Family{"qwen3", "qwen3", "model.", import_qwen3},
    Family{"qwen3_moe", "qwen3moe", "model.", import_qwen3_moe},
    Family{"qwen3_5", "qwen35", "model.", import_qwen35},
    Family{"qwen3_5_text", "qwen35", "model.", import_qwen35},
    Family{"qwen3_5_moe", "qwen35moe", "model.", import_qwen35_moe},
    Family{"qwen3_5_moe_text", "qwen35moe", "model.", import_qwen35_moe},
    Family{"timm_wrapper", "", "timm_model.", import_timm},
    Family{"whisper", "whisper", "model.", import_whisper},
};

}  // namespace quern
