// GGUF does not describe a tokenizer's pipeline; it names one. These are the names' meanings.
#pragma once

#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace quern {

struct NamedPipeline {
  std::string_view name;  // tokenizer.ggml.pre
  Pipeline pipeline;
  bool add_bos = false;  // when the file does not say
};

// For tokenizer.ggml.model "gpt2". Of names with the same pipeline, the first is the one to write.
std::vector<NamedPipeline> byte_level_pipelines();

// For tokenizer.ggml.model "llama".
Pipeline sentencepiece_pipeline(bool dummy_prefix);

}  // namespace quern
