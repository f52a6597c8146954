#include <algorithm>
#include <bitset>

#include "base/printable.h"
#include "base/utf8.h"
#include "text/gguf_pipelines.h"
#include "text/gguf_tokens.h"
#include "text/spelling.h"
#include "text/token_index.h"
#include "text/vocabulary.h"
#include "text/word_encoder.h"

namespace quern {
namespace {

[[noreturn]] void cannot_express(std::string_view what) {
  fail(Code::unsupported, "GGUF cannot express this tokenizer: {}; run the model from its folder", what);
}

// Fine-tunes often add a token, such as one for padding, without giving it a row.
void drop_tokens_past(size_t rows, Vocabulary& vocabulary, const Reporter& reporter) {
  const size_t size = vocabulary.tokens.size();
  if (size <= rows) return;
  reporter.warn(
      fmt::format("the embedding has {} rows for {} tokens, so the added tokens from '{}' on are left out",
                  rows, size, printable(vocabulary.tokens[rows])));
  const auto is_past = [rows](int32_t id) { return static_cast<size_t>(id) >= rows; };
  vocabulary.tokens.resize(rows);
  vocabulary.kinds.resize(rows);
  vocabulary.scores.resize(std::min(rows, vocabulary.scores.size()));
  std::erase_if(vocabulary.added, [&](const AddedToken& token) { return is_past(token.id); });
  std::erase_if(vocabulary.end_ids, is_past);
  for (auto* role : {&vocabulary.bos, &vocabulary.eos, &vocabulary.unk, &vocabulary.pad}) {
    if (is_past(role->value_or(0))) role->reset();
  }
  check_vocabulary(vocabulary);
}

// GGUF's readers look for added tokens in the raw text, where a mark is still a space.
void unmark_added_tokens(Vocabulary& vocabulary) {
  if (!only_marks_spaces(vocabulary.pipeline)) return;
  for (const AddedToken& token : vocabulary.added) {
    std::string& text = vocabulary.tokens[token.id];
    if (token.as_spelled) text = replace_all(text, space_mark, " ");
  }
}

void warn_of_added_tokens(const Vocabulary& vocabulary, const Metadata& metadata, const Reporter& reporter) {
  const std::vector<AddedToken> implied = implied_added_tokens(vocabulary, metadata);
  const auto warn_of_first = [&](std::string_view loss, const auto& differs) {
    for (const AddedToken& token : vocabulary.added) {
      const auto read_back = std::ranges::lower_bound(implied, token.id, {}, &AddedToken::id);
      if (read_back == implied.end() || !differs(token, *read_back)) continue;
      return reporter.warn(fmt::format(
          "GGUF cannot hold {} for added tokens such as '{}', so text around them may get other ids "
          "than from the folder",
          loss, printable(vocabulary.tokens[token.id])));
    }
  };
  warn_of_first("lstrip, rstrip or single_word", [](const AddedToken& token, const AddedToken& read_back) {
    return token.lstrip || token.single_word || token.rstrip != read_back.rstrip;
  });
  if (vocabulary.pipeline.normalizer.empty()) return;
  const bool only_marks = only_marks_spaces(vocabulary.pipeline);
  warn_of_first("the option 'normalized'", [&](const AddedToken& token, const AddedToken& read_back) {
    const std::string& text = vocabulary.tokens[token.id];
    const bool has_space = text.find(' ') != std::string::npos || text.find(space_mark) != std::string::npos;
    return token.normalized != read_back.normalized && (has_space || !only_marks);
  });
}

void describe_merges(const Vocabulary& vocabulary, Metadata& keys) {
  std::vector<std::string> merges;
  merges.reserve(vocabulary.merges.size());
  for (const Merge& merge : vocabulary.merges) {
    // No word holds a space by now, and such a merge could not be read back.
    if (vocabulary.tokens[merge.result].find(' ') != std::string::npos) continue;
    merges.push_back(vocabulary.tokens[merge.left] + ' ' + vocabulary.tokens[merge.right]);
  }
  keys.set("tokenizer.ggml.merges", std::move(merges));
}

// If so, ignore_merges changes nothing.
bool merges_make_every_token(const Vocabulary& vocabulary) {
  const auto encoder = make_ranked_bpe(vocabulary);
  std::vector<int32_t> ids;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.kinds[id] != TokenKind::normal || !is_valid_utf8(vocabulary.tokens[id])) continue;
    ids.clear();
    encoder->encode(vocabulary.tokens[id], ids);
    if (ids.size() > 1) return false;
  }
  return true;
}

void describe_byte_level(const Vocabulary& vocabulary, Metadata& keys) {
  Pipeline pipeline = vocabulary.pipeline;
  // With a token for every byte, there is nothing to fall back from.
  const TokenIndex index(vocabulary);
  bool complete = true;
  for (int byte = 0; byte < 256; ++byte) {
    complete = complete && index.find(to_byte_alphabet(std::string(1, static_cast<char>(byte))));
  }
  if (complete) pipeline.byte_fallback = pipeline.unknown_fallback = false;
  if (!pipeline.unknown_fallback) pipeline.fuse_unknown = false;

  const std::vector<NamedPipeline> known = byte_level_pipelines();
  auto named = std::ranges::find(known, pipeline, &NamedPipeline::pipeline);
  if (named == known.end() && !pipeline.ignore_merges && merges_make_every_token(vocabulary)) {
    pipeline.ignore_merges = true;
    named = std::ranges::find(known, pipeline, &NamedPipeline::pipeline);
  }
  if (named == known.end()) cannot_express("no tokenizer.ggml.pre name stands for its way of splitting text");
  keys.set("tokenizer.ggml.model", std::string("gpt2"));
  keys.set("tokenizer.ggml.pre", std::string(named->name));
  describe_merges(vocabulary, keys);
}

bool fits_gemma4(Pipeline pipeline) {
  pipeline.unknown_fallback = pipeline.fuse_unknown = false;
  return pipeline == gemma4_pipeline();
}

void describe_gemma4(const Vocabulary& vocabulary, Metadata& keys) {
  keys.set("tokenizer.ggml.model", std::string("gemma4"));
  keys.set("tokenizer.ggml.add_space_prefix", false);
  describe_merges(vocabulary, keys);
}

// Leaves the tokens in GGUF's spelling.
void describe_wordpiece(Vocabulary& vocabulary, Metadata& keys, const Reporter& reporter) {
  const Pipeline& pipeline = vocabulary.pipeline;
  const auto has = [&](NormalizerStep::Kind kind) {
    return std::ranges::count(pipeline.normalizer, kind, &NormalizerStep::kind) > 0;
  };
  const BertOptions options{.strip_accents = has(NormalizerStep::Kind::strip_accents),
                            .lowercase = has(NormalizerStep::Kind::lowercase)};
  const Pipeline usual = bert_pipeline(options);
  if (pipeline.normalizer != usual.normalizer || pipeline.pre_tokenizer != usual.pre_tokenizer)
    cannot_express("its normalizer or pre-tokenizer is not BERT's usual one");
  if (!vocabulary.add_bos || !vocabulary.add_eos)
    cannot_express("it does not put [CLS] and [SEP] around a text");
  if (pipeline.max_word_characters != usual.max_word_characters) {
    reporter.warn(fmt::format("GGUF cannot hold max_input_chars_per_word, so it will be {}, not {}",
                              usual.max_word_characters, pipeline.max_word_characters));
  }
  bool warned = false;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    std::string& token = vocabulary.tokens[id];
    std::string written = wordpiece_to_gguf(token, vocabulary.kinds[id]);
    if (!warned && !token.empty() && wordpiece_from_gguf(written, vocabulary.kinds[id]) != token) {
      reporter.warn(fmt::format(
          "GGUF cannot spell tokens such as '{}', so their words may get other ids than from the folder",
          printable(token)));
      warned = true;
    }
    token = std::move(written);
  }
  keys.set("tokenizer.ggml.model", std::string("bert"));
  keys.set("tokenizer.ggml.normalizer.lowercase", options.lowercase);
  keys.set("tokenizer.ggml.normalizer.strip_accents", options.strip_accents);
  keys.set("tokenizer.ggml.seperator_token_id", static_cast<uint32_t>(vocabulary.eos.value_or(0)));
}

// Scores join any two neighbours that spell a token, so the merges must hold every such pair.
void check_merges_are_complete(const Vocabulary& vocabulary) {
  std::vector<std::pair<int32_t, int32_t>> pairs;
  pairs.reserve(vocabulary.merges.size());
  for (const Merge& merge : vocabulary.merges) pairs.emplace_back(merge.left, merge.right);
  std::ranges::sort(pairs);
  const TokenIndex index(vocabulary);
  const auto is_normal = [&](int32_t id) { return vocabulary.kinds[id] == TokenKind::normal; };
  for (int32_t id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    const std::string_view token = vocabulary.tokens[id];
    for (size_t cut = 1; cut < token.size() && is_normal(id); ++cut) {
      const auto left = index.find(token.substr(0, cut));
      const auto right = left ? index.find(token.substr(cut)) : std::nullopt;
      if (left && right && is_normal(*left) && is_normal(*right) &&
          !std::ranges::binary_search(pairs, std::pair(*left, *right))) {
        cannot_express(fmt::format("it never merges '{}' with '{}', as SentencePiece would",
                                   printable(token.substr(0, cut)), printable(token.substr(cut))));
      }
    }
  }
}

// A token scores by its earliest merge.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  check_merges_are_complete(vocabulary);
  const auto count = std::ssize(vocabulary.merges);
  std::vector<float> scores(vocabulary.tokens.size(), -static_cast<float>(count));
  for (auto rank = count; rank-- > 0;) scores[vocabulary.merges[rank].result] = static_cast<float>(-rank);
  return scores;
}

void describe_sentencepiece(const Vocabulary& vocabulary, size_t rows, Metadata& keys,
                            const Reporter& reporter) {
  using enum PreTokenizerStep::Kind;
  const Pipeline& pipeline = vocabulary.pipeline;
  const bool dummy_prefix = pipeline.has_dummy_prefix();
  const bool plain = pipeline.pre_tokenizer.empty() &&
                     pipeline.normalizer == sentencepiece_pipeline(dummy_prefix).normalizer;
  const auto only_marks = [](const PreTokenizerStep& step) {
    return step.text == space_mark &&
           (step.kind == mark_spaces || step.kind == prefix || step.kind == prefix_first);
  };
  const bool metaspace = pipeline.normalizer.empty() && !pipeline.pre_tokenizer.empty() &&
                         std::ranges::all_of(pipeline.pre_tokenizer, only_marks);
  if (!plain && !metaspace) cannot_express("its normalizer or pre-tokenizer does more than SentencePiece's");
  if (pipeline.ignore_merges) cannot_express("it has ignore_merges without being byte-level");
  std::bitset<256> bytes;
  for (const std::string& token : vocabulary.tokens) {
    if (const auto byte = byte_of_token(token)) bytes.set(*byte);
  }
  const bool ranked = pipeline.algorithm == Algorithm::ranked_bpe;
  if (!pipeline.byte_fallback || (ranked && !bytes.all())) cannot_express("it lacks byte fallback");

  std::vector<float> scores = ranked ? scores_from_merges(vocabulary) : vocabulary.scores;
  scores.resize(rows, std::ranges::min(scores));
  if (metaspace && dummy_prefix) {
    reporter.warn(
        "GGUF always puts a space before a text and after an added token, as SentencePiece does; this "
        "tokenizer's Metaspace step does not always, so such places may get other ids than from the folder");
  }
  keys.set("tokenizer.ggml.model", std::string("llama"));
  keys.set("tokenizer.ggml.pre", std::string("default"));
  keys.set("tokenizer.ggml.scores", std::move(scores));
  keys.set("tokenizer.ggml.add_space_prefix", dummy_prefix);
}

void describe_tokens(const Vocabulary& vocabulary, size_t rows, Metadata& keys) {
  std::vector<std::string> tokens = vocabulary.tokens;
  while (tokens.size() < rows) tokens.push_back(unused_token(tokens.size()));
  std::vector<int32_t> types(rows, static_cast<int32_t>(TokenKind::unused));
  std::ranges::transform(vocabulary.kinds, types.begin(),
                         [](TokenKind kind) { return static_cast<int32_t>(kind); });
  keys.set("tokenizer.ggml.tokens", std::move(tokens));
  keys.set("tokenizer.ggml.token_type", std::move(types));
}

void describe_special_ids(const Vocabulary& vocabulary, Metadata& keys) {
  const auto set_id = [&](std::string_view role, std::optional<int32_t> id) {
    if (id) keys.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<uint32_t>(*id));
  };
  set_id("bos", vocabulary.bos);
  set_id("eos", vocabulary.eos);
  set_id("unknown", vocabulary.unk);
  set_id("padding", vocabulary.pad);
  keys.set("tokenizer.ggml.add_bos_token", vocabulary.add_bos);
  keys.set("tokenizer.ggml.add_eos_token", vocabulary.add_eos);

  if (!vocabulary.suppressed.empty()) keys.set("tokenizer.ggml.suppress_tokens", vocabulary.suppressed);

  // llama.cpp does not read the list. It knows the usual turn markers, and has keys for two more.
  if (!vocabulary.end_ids.empty()) keys.set("tokenizer.ggml.eos_token_ids", vocabulary.end_ids);
  std::vector<int32_t> unusual = vocabulary.end_ids;
  std::erase_if(unusual, [&](int32_t id) {
    return id == vocabulary.eos || is_known_end_of_turn(vocabulary.tokens[id]);
  });
  if (!unusual.empty()) set_id("eot", unusual[0]);
  if (unusual.size() > 1) set_id("eom", unusual[1]);
}

}  // namespace

void write_vocabulary(Vocabulary vocabulary, int64_t model_vocabulary_size, Metadata& metadata,
                      const Reporter& reporter) {
  check_vocabulary(vocabulary);
  const auto& kinds = vocabulary.kinds;
  const auto last_needed = std::find_if(kinds.rbegin(), kinds.rend(), [](TokenKind kind) {
    return kind == TokenKind::normal || kind == TokenKind::byte;
  });
  if (model_vocabulary_size < kinds.rend() - last_needed || model_vocabulary_size > max_vocabulary_size) {
    fail(Code::bad_file,
         "the tokenizer has {} tokens but the model's embedding has {} rows: they do not belong together",
         vocabulary.tokens.size(), model_vocabulary_size);
  }
  const auto rows = static_cast<size_t>(model_vocabulary_size);
  drop_tokens_past(rows, vocabulary, reporter);
  unmark_added_tokens(vocabulary);
  warn_of_added_tokens(vocabulary, metadata, reporter);
  Metadata keys;
  if (vocabulary.pipeline.algorithm == Algorithm::wordpiece) {
    describe_wordpiece(vocabulary, keys, reporter);
  } else if (vocabulary.pipeline.is_byte_level()) {
    describe_byte_level(vocabulary, keys);
  } else if (metadata.string("general.architecture") == "gemma4" && fits_gemma4(vocabulary.pipeline)) {
    describe_gemma4(vocabulary, keys);
  } else {
    describe_sentencepiece(vocabulary, rows, keys, reporter);
  }
  describe_tokens(vocabulary, rows, keys);
  describe_special_ids(vocabulary, keys);
  if (std::string name = name_for_llama_cpp(vocabulary, metadata); !name.empty())
    keys.set("general.name", std::move(name));
  if (!vocabulary.chat_template.empty()) keys.set("tokenizer.chat_template", vocabulary.chat_template);
  if (!vocabulary.tool_template.empty()) {
    keys.set("tokenizer.chat_template.tool_use", vocabulary.tool_template);
    keys.set("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
  }

  std::vector<std::string> stale;
  for (const auto& [key, value] : metadata.entries()) {
    // token_type_count is the model's own: the rows of BERT's segment embedding.
    if (key.starts_with("tokenizer.") && key != "tokenizer.ggml.token_type_count") stale.push_back(key);
  }
  for (const std::string& key : stale) metadata.erase(key);
  for (const auto& [key, value] : keys.entries()) metadata.set(key, value);
}

}  // namespace quern
