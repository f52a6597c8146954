#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "base/utf8.h"

namespace quern {
namespace {

constexpr size_t max_steps = 16;
constexpr size_t max_step_bytes = 64;
constexpr size_t max_pattern_bytes = 16384;
constexpr size_t max_token_bytes = 4096;
constexpr size_t max_added_token_bytes = 1024;
constexpr size_t max_template_bytes = 1 << 20;  // no more would be rendered
constexpr size_t max_end_ids = 1024;
constexpr double max_growth = 16;

double growth_of(const NormalizerStep& step) {
  switch (step.kind) {
    case NormalizerStep::Kind::replace:
      return std::max(1.0,
                      static_cast<double>(step.content.size()) / static_cast<double>(step.target.size()));
    case NormalizerStep::Kind::pad_ideographs: return 5.0 / 3;
    case NormalizerStep::Kind::strip_accents: return 3;  // a Hangul syllable
    case NormalizerStep::Kind::lowercase: return 1.5;
    default: return 1;
  }
}

// Steps nest on the stack, and those that replace text multiply its size.
void check_pipeline(const Pipeline& pipeline) {
  if (pipeline.normalizer.size() > max_steps || pipeline.pre_tokenizer.size() > max_steps) {
    fail(Code::unsupported, "the tokenizer has more than {} normalizers or pre-tokenizer steps", max_steps);
  }
  const auto check_text = [](std::string_view text, bool needed, size_t limit = max_step_bytes) {
    if (text.size() > limit) {
      fail(Code::unsupported, "a step of the tokenizer holds a text of {} bytes; the limit is {}",
           with_commas(text.size()), with_commas(limit));
    }
    if (!is_valid_utf8(text) || (needed && text.empty())) {
      fail(Code::unsupported, "a step of the tokenizer looks for an empty text, or holds invalid UTF-8");
    }
  };
  double growth = 1;
  for (const NormalizerStep& step : pipeline.normalizer) {
    check_text(step.content, false);
    check_text(step.target, step.kind == NormalizerStep::Kind::replace);
    growth *= growth_of(step);
  }
  for (const PreTokenizerStep& step : pipeline.pre_tokenizer) {
    const bool maps_bytes = step.kind == PreTokenizerStep::Kind::byte_alphabet;
    check_text(step.text, !maps_bytes && step.kind != PreTokenizerStep::Kind::bert_words,
               step.kind == PreTokenizerStep::Kind::split ? max_pattern_bytes : max_step_bytes);
    if (maps_bytes) growth *= 2;
    if (step.kind == PreTokenizerStep::Kind::mark_spaces) growth *= static_cast<double>(step.text.size());
  }
  if (growth > max_growth) {
    fail(Code::unsupported, "the tokenizer's steps can make a text {:.0f} times longer; the limit is {}",
         growth, max_growth);
  }
}

void check_sizes(const Vocabulary& vocabulary) {
  const auto check = [&](size_t id, std::string_view kind, size_t limit) {
    if (vocabulary.tokens[id].size() <= limit) return;
    fail(Code::unsupported, "the {} {} has {} bytes; the limit is {}", kind, id,
         with_commas(vocabulary.tokens[id].size()), with_commas(limit));
  };
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) check(id, "token", max_token_bytes);
  for (const AddedToken& token : vocabulary.added) check(token.id, "added token", max_added_token_bytes);
  const size_t template_bytes = std::max(vocabulary.chat_template.size(), vocabulary.tool_template.size());
  if (template_bytes > max_template_bytes) {
    fail(Code::bad_file, "the chat template has {} bytes, more than the limit of {}",
         with_commas(template_bytes), with_commas(max_template_bytes));
  }
}

}  // namespace

bool Pipeline::is_byte_level() const {
  return std::ranges::count(pre_tokenizer, PreTokenizerStep::Kind::byte_alphabet, &PreTokenizerStep::kind) >
         0;
}

bool Pipeline::has_dummy_prefix() const {
  using enum PreTokenizerStep::Kind;
  const auto prepends = [](const NormalizerStep& step) {
    return step.kind == NormalizerStep::Kind::prepend && (step.content == space_mark || step.content == " ");
  };
  const auto prefixes = [](const PreTokenizerStep& step) {
    return (step.kind == prefix || step.kind == prefix_first) && step.text == space_mark;
  };
  return algorithm == Algorithm::wordpiece || std::ranges::any_of(normalizer, prepends) ||
         std::ranges::any_of(pre_tokenizer, prefixes);
}

bool is_known_end_of_turn(std::string_view token) {
  constexpr auto known = std::to_array<std::string_view>(
      {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<|endoftext|>",
       "<|end_of_text|>", "<eos>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>"});
  return std::ranges::count(known, token) > 0;
}

bool is_reply_marker(std::string_view token) {
  constexpr auto known = std::to_array<std::string_view>(
      {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>",                                  // gpt-oss
       "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<tool_response|>", "<|\"|>"});  // Gemma 4
  return std::ranges::count(known, token) > 0;
}

void relabel_markers(Vocabulary& vocabulary) {
  const auto has = [&](std::string_view text) {
    return std::ranges::any_of(vocabulary.added,
                               [&](const AddedToken& token) { return vocabulary.tokens[token.id] == text; });
  };
  // In gpt-oss's format a reply is several messages, and <|end|> only parts them.
  const bool harmony = has("<|return|>") && has("<|call|>");
  const bool has_channels = harmony || has("<|channel>");
  for (const AddedToken& token : vocabulary.added) {
    const std::string& text = vocabulary.tokens[token.id];
    TokenKind& kind = vocabulary.kinds[token.id];
    if ((has_channels && is_reply_marker(text)) || (harmony && text == "<|end|>")) {
      kind = TokenKind::user_defined;
    } else if (kind == TokenKind::user_defined && is_known_end_of_turn(text)) {
      kind = TokenKind::control;
    }
  }
}

void check_end_id_count(size_t count) {
  if (count <= max_end_ids) return;
  fail(Code::bad_file, "the model lists {} tokens that end generation; the limit is {}", with_commas(count),
       with_commas(max_end_ids));
}

void check_vocabulary(const Vocabulary& vocabulary) {
  const size_t size = vocabulary.tokens.size();
  if (size == 0 || size > max_vocabulary_size) {
    fail(Code::bad_file, "the vocabulary has {} tokens; it must have 1 to {}", with_commas(size),
         with_commas(max_vocabulary_size));
  }
  const auto check_count = [&](size_t count, std::string_view what) {
    if (count != size) fail(Code::bad_file, "the vocabulary has {} tokens but {} {}", size, count, what);
  };
  check_count(vocabulary.kinds.size(), "token types");
  if (vocabulary.pipeline.algorithm == Algorithm::scored_bpe) check_count(vocabulary.scores.size(), "scores");
  if (std::ranges::any_of(vocabulary.scores, [](float score) { return std::isnan(score); })) {
    fail(Code::bad_file, "a score in the vocabulary is not a number");
  }

  const auto check_id = [&](std::optional<int32_t> id, std::string_view what) {
    if (id && static_cast<size_t>(*id) >= size) {
      fail(Code::bad_file, "{} has the id {}, but the vocabulary has {} tokens", what, *id, size);
    }
  };
  check_id(vocabulary.bos, "the BOS token");
  check_id(vocabulary.eos, "the EOS token");
  check_id(vocabulary.unk, "the unknown token");
  check_id(vocabulary.pad, "the padding token");
  check_end_id_count(vocabulary.end_ids.size());
  for (const int32_t id : vocabulary.end_ids) check_id(id, "a token that ends generation");
  for (const Merge& merge : vocabulary.merges) {
    for (const int32_t id : {merge.left, merge.right, merge.result}) check_id(id, "a token of a merge");
  }
  for (const AddedToken& token : vocabulary.added) check_id(token.id, "an added token");
  if ((vocabulary.add_bos && !vocabulary.bos) || (vocabulary.add_eos && !vocabulary.eos) ||
      (vocabulary.pipeline.unknown_fallback && !vocabulary.unk)) {
    fail(Code::bad_file, "the tokenizer uses a BOS, EOS or unknown token without saying which token that is");
  }
  check_sizes(vocabulary);
  check_pipeline(vocabulary.pipeline);
}

}  // namespace quern
