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

// For "gemma4": SentencePiece's spelling, with merges in the place of scores.
Pipeline gemma4_pipeline();
// Whether its steps are those of that one: spaces become marks, and nothing else changes.
bool only_marks_spaces(const Pipeline& pipeline);

// For "bert".
struct BertOptions {
  bool clean = true;
  bool pad_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;
};
Pipeline bert_pipeline(BertOptions options);

// Whether this is one of the named pipelines' patterns, and leaves nothing between its matches.
bool is_known_to_match_everything(std::string_view pattern);

}  // namespace quern
