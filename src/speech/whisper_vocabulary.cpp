#include "speech/whisper_vocabulary.h"

#include <algorithm>

#include "text/gguf_pipelines.h"
#include "text/spelling.h"
#include "text/token_index.h"

namespace quern {
namespace {

void add_merges(Vocabulary& vocabulary) {
  constexpr size_t longest_token = 2048;  // the work grows with the square of the length
  const TokenIndex index(vocabulary);
  for (int32_t id = 0; const std::string_view token : vocabulary.tokens) {
    if (token.size() > longest_token) {
      fail(Code::bad_file, "token {} has over {} bytes: the tokenizer is damaged, download it again", id,
           longest_token);
    }
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = index.find(token.substr(0, cut));
      const auto right = left ? index.find(token.substr(cut)) : std::nullopt;
      if (left && right) vocabulary.merges.push_back({*left, *right, id});
    }
    ++id;
  }
}

void add_control_tokens(const WhisperTokens& layout, Vocabulary& vocabulary) {
  for (int32_t id = layout.end; id < layout.count; ++id) vocabulary.tokens.push_back(unused_token(id));
  vocabulary.kinds.resize(layout.count, TokenKind::unused);
  const auto add = [&](int32_t id, std::string_view name) {
    vocabulary.tokens[id] = fmt::format("<|{}|>", name);
    if (std::exchange(vocabulary.kinds[id], TokenKind::control) == TokenKind::unused)
      vocabulary.added.push_back({id});
  };
  add(layout.end, "endoftext");
  add(layout.start, "startoftranscript");
  for (const WhisperLanguage& language : layout.languages) add(language.token, language.code);
  int32_t id = layout.translate();
  for (const char* name :
       {"translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"}) {
    add(id++, name);
  }
  for (int hundredths = 0; id < layout.count; hundredths += 2) {
    add(id++, fmt::format("{}.{:02}", hundredths / 100, hundredths % 100));
  }
}

}  // namespace

Vocabulary whisper_vocabulary(std::vector<std::string> text_tokens, const WhisperTokens& layout) {
  if (std::ssize(text_tokens) < layout.end) {
    fail(Code::bad_file, "the tokenizer has {} text tokens and the model has {}: they do not belong together",
         text_tokens.size(), layout.end);
  }
  Vocabulary vocabulary;
  vocabulary.tokens = std::move(text_tokens);
  vocabulary.tokens.resize(layout.end);
  vocabulary.kinds.assign(layout.end, TokenKind::normal);
  const std::vector<NamedPipeline> pipelines = byte_level_pipelines();
  vocabulary.pipeline = std::ranges::find(pipelines, "gpt-2", &NamedPipeline::name)->pipeline;
  add_merges(vocabulary);
  add_control_tokens(layout, vocabulary);
  vocabulary.bos = layout.start;
  vocabulary.eos = layout.end;
  return vocabulary;
}

}  // namespace quern
