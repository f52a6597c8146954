#include <algorithm>

#include "base/printable.h"
#include "text/gguf_pipelines.h"
#include "text/gguf_tokens.h"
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
  // The first of the keys that the file has.
  const auto read = [&](std::initializer_list<std::string_view> roles, int64_t otherwise = -1) {
    std::string key;
    for (const std::string_view role : roles) {
      key = fmt::format("tokenizer.ggml.{}_token_id", role);
      if (const auto id = metadata.integer(key)) return checked(*id, key);
    }
    return checked(otherwise, key);
  };
  if (vocabulary.pipeline.algorithm == Algorithm::wordpiece) {
    vocabulary.unk = read({"unknown"}, 100);
    vocabulary.bos = read({"cls", "bos"}, 101);
    vocabulary.eos = read({"seperator", "eos"}, 102);  // GGUF's spelling
  } else {
    const bool sentencepiece = vocabulary.pipeline.algorithm == Algorithm::scored_bpe;
    vocabulary.unk = read({"unknown"}, sentencepiece ? 0 : -1);
    vocabulary.bos = read({"bos"}, sentencepiece ? 1 : -1);
    vocabulary.eos = read({"eos"}, sentencepiece && vocabulary.bos != 2 ? 2 : -1);  // 2 is Gemma's BOS
  }
  vocabulary.pad = read({"padding"});

  const auto ends = [&](std::optional<int32_t> id) {
    if (id && std::ranges::count(vocabulary.end_ids, *id) == 0) vocabulary.end_ids.push_back(*id);
  };
  constexpr std::string_view list_key = "tokenizer.ggml.eos_token_ids";
  const std::vector<int64_t> listed = metadata.integers(list_key).value_or(std::vector<int64_t>());
  check_end_id_count(listed.size());
  for (const int64_t id : listed) ends(checked(id, list_key));
  ends(read({"eot"}));
  ends(read({"eom"}));
  for (const int64_t id :
       metadata.integers("tokenizer.ggml.suppress_tokens").value_or(std::vector<int64_t>())) {
    if (id >= 0 && id < max_vocabulary_size) vocabulary.suppressed.push_back(static_cast<int32_t>(id));
  }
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
    }
    if (kind == TokenKind::normal && vocabulary.pipeline.byte_fallback && byte_of_token(token))
      kind = TokenKind::byte;
    // Early files call their padding user-defined or unknown.
    if (token.starts_with("[PAD") && kind != TokenKind::normal && token == unused_token(id))
      kind = TokenKind::unused;
    if (id == vocabulary.eos && is_known_end_of_turn(token)) kind = TokenKind::control;
    vocabulary.kinds.push_back(kind);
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

Pipeline bert_pipeline_of(const Metadata& metadata, const std::vector<std::string>& tokens) {
  // Early files do not say, but only a cased vocabulary has capitals.
  const bool cased = std::ranges::count(tokens, std::string(space_mark) + 'A') > 0;
  const bool lowercase = metadata.boolean("tokenizer.ggml.normalizer.lowercase").value_or(!cased);
  const bool strip = metadata.boolean("tokenizer.ggml.normalizer.strip_accents").value_or(lowercase);
  return bert_pipeline({.strip_accents = strip, .lowercase = lowercase});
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
  const bool is_gemma4 =
      model == "gemma4" || (model == "gpt2" && metadata.string("tokenizer.ggml.pre") == "gemma4");
  if (model == "llama") {
    vocabulary.pipeline = sentencepiece_pipeline(dummy_prefix.value_or(true));
    vocabulary.add_bos = true;
    auto scores = metadata.reals("tokenizer.ggml.scores");
    if (!scores) reporter.warn("tokenizer.ggml.scores is missing, so text is merged from left to right");
    vocabulary.scores = scores ? std::move(*scores) : std::vector<float>(vocabulary.tokens.size());
  } else if (is_gemma4) {
    vocabulary.pipeline = gemma4_pipeline();
  } else if (model == "bert") {
    vocabulary.pipeline = bert_pipeline_of(metadata, vocabulary.tokens);
  } else if (model == "gpt2") {
    NamedPipeline named = named_pipeline(metadata, reporter);
    vocabulary.pipeline = std::move(named.pipeline);
    vocabulary.add_bos = named.add_bos;
  } else {
    fail(Code::unsupported,
         "the tokenizer '{}' (tokenizer.ggml.model) is not supported; these are: llama, gpt2, gemma4, bert",
         printable(model));
  }
  if (metadata.boolean("tokenizer.ggml.remove_extra_whitespaces").value_or(false)) {
    fail(Code::unsupported, "tokenizer.ggml.remove_extra_whitespaces is not supported");
  }

  read_special_ids(metadata, reporter, vocabulary);
  read_kinds(metadata, vocabulary);
  const bool wordpiece = vocabulary.pipeline.algorithm == Algorithm::wordpiece;
  for (size_t id = 0; wordpiece && id < vocabulary.tokens.size(); ++id) {
    vocabulary.tokens[id] = wordpiece_from_gguf(vocabulary.tokens[id], vocabulary.kinds[id]);
  }
  vocabulary.added = implied_added_tokens(vocabulary, metadata);
  relabel_markers(vocabulary);
  // BERT always has [CLS] and [SEP], whatever its file says of BOS and EOS.
  vocabulary.add_bos =
      wordpiece ||
      metadata.boolean("tokenizer.ggml.add_bos_token").value_or(vocabulary.add_bos && vocabulary.bos);
  // Gemma 4 needs it, though some of its files say otherwise.
  if (vocabulary.bos && (is_gemma4 || metadata.string("general.architecture") == "gemma4"))
    vocabulary.add_bos = true;
  vocabulary.add_eos = wordpiece || metadata.boolean("tokenizer.ggml.add_eos_token").value_or(false);
  vocabulary.chat_template = metadata.string("tokenizer.chat_template").value_or("");
  vocabulary.tool_template = metadata.string("tokenizer.chat_template.tool_use").value_or("");
  if (vocabulary.pipeline.byte_fallback) {
    vocabulary.pipeline.unknown_fallback = vocabulary.pipeline.fuse_unknown = vocabulary.unk.has_value();
  }
  if (vocabulary.pipeline.algorithm == Algorithm::ranked_bpe) {
    const auto& merges = required_strings(metadata, "tokenizer.ggml.merges");
    const TokenIndex index(vocabulary);
    vocabulary.merges.reserve(merges.size());
    for (const std::string& merge : merges) index.append_merge(vocabulary.merges, merge);
  }
  check_vocabulary(vocabulary);
  return vocabulary;
}

}  // namespace quern
