#include "text/gguf_pipelines.h"

#include "text/pattern.h"

namespace quern {
namespace {

// Spelled as in the models' own tokenizer.json, since that is how a folder's pipeline is recognised.
constexpr const char* llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* qwen35_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* o200k_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

Pipeline byte_level(std::initializer_list<const char*> patterns) {
  Pipeline pipeline;
  for (const char* pattern : patterns)
    pipeline.pre_tokenizer.push_back({PreTokenizerStep::Kind::split, pattern});
  pipeline.pre_tokenizer.push_back({PreTokenizerStep::Kind::byte_alphabet});
  return pipeline;
}

Pipeline whole_words_first(Pipeline pipeline) {
  pipeline.ignore_merges = true;
  return pipeline;
}

Pipeline with_nfc(Pipeline pipeline) {
  pipeline.normalizer.push_back({NormalizerStep::Kind::nfc});
  return pipeline;
}

}  // namespace

std::vector<NamedPipeline> byte_level_pipelines() {
  const Pipeline gpt2 = byte_level({gpt2_pattern});
  const Pipeline smollm = byte_level({digit_pattern, gpt2_pattern});
  const Pipeline llama3 = whole_words_first(byte_level({llama3_pattern}));
  const Pipeline qwen2 = with_nfc(byte_level({qwen2_pattern}));
  return {
      {"gpt-2", gpt2},
      {"phi-2", gpt2},
      {"smollm", smollm},
      {"starcoder", smollm},
      {"refact", smollm},
      {"llama-bpe", llama3, true},
      {"llama3", llama3, true},
      {"llama-v3", llama3, true},
      {"smaug-bpe", byte_level({llama3_pattern})},
      {"tekken", whole_words_first(byte_level({tekken_pattern})), true},
      {"qwen2", qwen2},
      {"deepseek-r1-qwen", qwen2},
      {"qwen35", with_nfc(byte_level({qwen35_pattern}))},
      {"gpt-4o", whole_words_first(byte_level({o200k_pattern}))},
  };
}

Pipeline sentencepiece_pipeline(bool dummy_prefix) {
  Pipeline pipeline{.algorithm = Algorithm::scored_bpe, .byte_fallback = true};
  if (dummy_prefix) pipeline.normalizer.push_back({NormalizerStep::Kind::prepend, std::string(space_mark)});
  pipeline.normalizer.push_back({NormalizerStep::Kind::replace, std::string(space_mark), " "});
  return pipeline;
}

Pipeline gemma4_pipeline() {
  Pipeline pipeline = sentencepiece_pipeline(false);
  pipeline.algorithm = Algorithm::ranked_bpe;
  return pipeline;
}

bool only_marks_spaces(const Pipeline& pipeline) {
  return pipeline.pre_tokenizer.empty() && pipeline.normalizer == gemma4_pipeline().normalizer;
}

Pipeline bert_pipeline(BertOptions options) {
  Pipeline pipeline{.pre_tokenizer = {{PreTokenizerStep::Kind::bert_words}},
                    .algorithm = Algorithm::wordpiece,
                    .unknown_fallback = true};
  if (options.clean) pipeline.normalizer.push_back({NormalizerStep::Kind::clean});
  if (options.pad_ideographs) pipeline.normalizer.push_back({NormalizerStep::Kind::pad_ideographs});
  if (options.strip_accents) pipeline.normalizer.push_back({NormalizerStep::Kind::strip_accents});
  if (options.lowercase) pipeline.normalizer.push_back({NormalizerStep::Kind::lowercase});
  return pipeline;
}

bool is_known_to_match_everything(std::string_view pattern) {
  return pattern == gpt2_pattern || pattern == llama3_pattern || pattern == qwen2_pattern ||
         pattern == qwen35_pattern || pattern == o200k_pattern || pattern == tekken_pattern;
}

}  // namespace quern
