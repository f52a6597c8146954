#include <algorithm>

#include "base/printable.h"
#include "text/gguf_pipelines.h"
#include "text/spelling.h"
#include "text/token_index.h"
#include "text/vocabulary.h"

namespace quern {
namespace {

const std::vector<std::string>& required_strings(const Metadata& metadata, std::string_view key) {
  if (const auto* strings = metadata.strings(key)) return *strings;
  fail(Code::bad_file, "the tokenizer is incomplete: {} is missing; convert the model again", key);
}

void read_special_ids(const Metadata& metadata, const Reporter& reporter, Vocabulary& vocabulary) {
  const auto checked = [&](int64_t id, std::string_view key) -> std::optional<int32_t> {
    if (id >= 0 && id < std::ssize(vocabulary.tokens)) return static_cast<int32_t>(id);
    if (id != -1 && id != UINT32_MAX) {  // two spellings of "none"
      reporter.warn(fmt::format("{} is ignored: there is no token {}", key, id));
    }
    return std::nullopt;
  };
  const auto read = [&](std::string_view key, int64_t sentencepiece_default = -1) {
    const bool sentencepiece = vocabulary.pipeline.algorithm == Algorithm::scored_bpe;
    return checked(metadata.integer(key).value_or(sentencepiece ? sentencepiece_default : -1), key);
  };
  vocabulary.unk = read("tokenizer.ggml.unknown_token_id", 0);
  vocabulary.bos = read("tokenizer.ggml.bos_token_id", 1);
  vocabulary.eos = read("tokenizer.ggml.eos_token_id", 2);
  vocabulary.pad = read("tokenizer.ggml.padding_token_id");

  const auto ends = [&](std::optional<int32_t> id) {
    if (id && std::ranges::count(vocabulary.end_ids, *id) == 0) vocabulary.end_ids.push_back(*id);
  };
  constexpr std::string_view list_key = "tokenizer.ggml.eos_token_ids";
  const std::vector<int64_t> listed = metadata.integers(list_key).value_or(std::vector<int64_t>());
  check_end_id_count(listed.size());
  for (const int64_t id : listed) ends(checked(id, list_key));
  ends(read("tokenizer.ggml.eot_token_id"));
  ends(read("tokenizer.ggml.eom_token_id"));
}

void read_kinds(const Metadata& metadata, Vocabulary& vocabulary) {
  const auto types = metadata.integers("tokenizer.ggml.token_type");
  if (types && types->size() != vocabulary.tokens.size()) {
    fail(Code::bad_file, "tokenizer.ggml.token_type has {} entries for {} tokens", types->size(),
         vocabulary.tokens.size());
  }
  vocabulary.kinds.reserve(vocabulary.tokens.size());
  for (int32_t id = 0; const std::string& token : vocabulary.tokens) {
    auto kind = TokenKind::normal;
    if (types) {
      const int64_t type = (*types)[id];
      if (type < 1 || type > static_cast<int>(TokenKind::byte)) {
        fail(Code::bad_file, "tokenizer.ggml.token_type gives token {} the unknown type {}", id, type);
      }
      kind = static_cast<TokenKind>(type);
    } else if (id == vocabulary.bos || id == vocabulary.eos || id == vocabulary.unk) {
      kind = TokenKind::control;
    } else if (vocabulary.pipeline.byte_fallback && byte_of_token(token)) {
      kind = TokenKind::byte;
    }
    if (id == vocabulary.eos && is_known_end_of_turn(token)) kind = TokenKind::control;
    vocabulary.kinds.push_back(kind);
    if (is_control(kind) || kind == TokenKind::user_defined) vocabulary.added.push_back({id});
    ++id;
  }
}

NamedPipeline named_pipeline(const Metadata& metadata, const Reporter& reporter) {
  std::string name = metadata.string("tokenizer.ggml.pre").value_or("");
  if (name.empty() || name == "default") {
    reporter.warn(
        "tokenizer.ggml.pre does not say how to split text, so GPT-2's pattern is used, which may be wrong "
        "for this model; convert it again");
    name = "gpt-2";
  }
  std::string known;
  for (NamedPipeline& named : byte_level_pipelines()) {
    if (named.name == name) return std::move(named);
    known.append(known.empty() ? "" : ", ").append(named.name);
  }
  fail(Code::unsupported, "the pre-tokenizer '{}' (tokenizer.ggml.pre) is not supported; these are: {}",
       printable(name), known);
}

}  // namespace

bool has_vocabulary(const Metadata& metadata) {
  const std::string model = metadata.string("tokenizer.ggml.model").value_or("none");
  return model != "none" && model != "no_vocab" && metadata.find("tokenizer.ggml.tokens") != nullptr;
}

Vocabulary vocabulary_from_gguf(const Metadata& metadata, const Reporter& reporter) {
  if (!has_vocabulary(metadata)) {
    fail(Code::not_found, "the model has no tokenizer (tokenizer.ggml.model and .tokens): give it token ids");
  }
  const std::string model = metadata.string("tokenizer.ggml.model").value_or("");
  Vocabulary vocabulary;
  vocabulary.tokens = required_strings(metadata, "tokenizer.ggml.tokens");
  const auto dummy_prefix = metadata.boolean("tokenizer.ggml.add_space_prefix");
  if (model == "llama") {
    vocabulary.pipeline = sentencepiece_pipeline(dummy_prefix.value_or(true));
    vocabulary.add_bos = true;
    auto scores = metadata.reals("tokenizer.ggml.scores");
    if (!scores) reporter.warn("tokenizer.ggml.scores is missing, so text is merged from left to right");
    vocabulary.scores = scores ? std::move(*scores) : std::vector<float>(vocabulary.tokens.size());
  } else if (model == "gpt2") {
    NamedPipeline named = named_pipeline(metadata, reporter);
    vocabulary.pipeline = std::move(named.pipeline);
    vocabulary.add_bos = named.add_bos;
  } else {
    fail(Code::unsupported,
         "the tokenizer '{}' (tokenizer.ggml.model) is not supported; 'llama' (SentencePiece BPE) and 'gpt2' "
         "(byte-level BPE) are",
         printable(model));
  }
  if (metadata.boolean("tokenizer.ggml.remove_extra_whitespaces").value_or(false)) {
    fail(Code::unsupported, "tokenizer.ggml.remove_extra_whitespaces is not supported");
  }

  read_special_ids(metadata, reporter, vocabulary);
  read_kinds(metadata, vocabulary);
  relabel_ends_of_turn(vocabulary);
  vocabulary.add_bos =
      metadata.boolean("tokenizer.ggml.add_bos_token").value_or(vocabulary.add_bos && vocabulary.bos);
  vocabulary.add_eos = metadata.boolean("tokenizer.ggml.add_eos_token").value_or(false);
  vocabulary.chat_template = metadata.string("tokenizer.chat_template").value_or("");
  vocabulary.tool_template = metadata.string("tokenizer.chat_template.tool_use").value_or("");
  if (model == "llama") {
    vocabulary.pipeline.unknown_fallback = vocabulary.pipeline.fuse_unknown = vocabulary.unk.has_value();
  } else {
    const auto& merges = required_strings(metadata, "tokenizer.ggml.merges");
    const TokenIndex index(vocabulary);
    vocabulary.merges.reserve(merges.size());
    for (const std::string& merge : merges) index.append_merge(vocabulary.merges, merge);
  }
  check_vocabulary(vocabulary);
  return vocabulary;
}

}  // namespace quern
