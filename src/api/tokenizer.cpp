#include "api/boundary.h"
#include "api/handles.h"
#include "api/vocabulary.h"
#include "chat/chat_template.h"
#include "text/detokenizer.h"
#include "text/spelling.h"

using namespace quern;
using namespace quern::api;

namespace {

// The template is parsed here and not on loading, so that a broken one spoils nothing but chat.
std::vector<int32_t> chat_prompt(const Tokenizer& tokenizer, std::string_view request, bool opens_reply) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (vocabulary.chat_template.empty()) {
    fail(Code::not_found, "the model has no chat template: give it plain text to continue");
  }
  const auto spelling = [&](std::optional<int32_t> id) { return id ? vocabulary.tokens[*id] : ""; };
  const ChatTemplate chat(vocabulary.chat_template, spelling(vocabulary.bos), spelling(vocabulary.eos),
                          vocabulary.tool_template);
  std::vector<int32_t> tokens = tokenizer.encode(chat.render(request, opens_reply), false);
  // Some templates write the start token and others leave it to the tokenizer. An end token is never wanted.
  if (vocabulary.add_bos && vocabulary.bos && (tokens.empty() || tokens.front() != *vocabulary.bos)) {
    tokens.insert(tokens.begin(), *vocabulary.bos);
  }
  return tokens;
}

}  // namespace

quern_status quern_tokenizer_load(const quern_source* source, const quern_tokenizer_options* options,
                                  quern_tokenizer** tokenizer, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(tokenizer, "tokenizer");
    const auto given = read_struct(options, "options");
    Vocabulary vocabulary = vocabulary_of(*required(source, "source"), reporter_from(given.reporter));
    if (given.chat_template != nullptr) {
      vocabulary.chat_template = replace_all(given.chat_template, "\r\n", "\n");
      vocabulary.tool_template.clear();
    }
    result = new quern_tokenizer{Tokenizer(std::move(vocabulary))};
  });
}

void quern_tokenizer_free(quern_tokenizer* tokenizer) { delete tokenizer; }

quern_status quern_tokenizer_get_info(const quern_tokenizer* tokenizer, quern_tokenizer_info* info,
                                      quern_error** error) {
  return guarded(error, [&] {
    const Vocabulary& vocabulary = required(tokenizer, "tokenizer")->tokenizer.vocabulary();
    write_struct(info,
                 {.vocabulary_size = std::ssize(vocabulary.tokens),
                  .bos_token = vocabulary.bos.value_or(-1),
                  .eos_token = vocabulary.eos.value_or(-1),
                  .adds_bos = vocabulary.add_bos ? 1 : 0,
                  .has_chat_template = vocabulary.chat_template.empty() ? 0 : 1},
                 "info");
  });
}

quern_status quern_tokenize(const quern_tokenizer* tokenizer, const char* text, size_t length, uint32_t flags,
                            int32_t** tokens, size_t* count, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(tokens, "tokens");
    auto& result_count = cleared(count, "count");
    check_flags(flags, QUERN_ADD_SPECIAL | QUERN_LITERAL);
    const auto bytes = required_array(text, length, "text");
    MarkedText marked{{bytes.begin(), bytes.end()}};
    if ((flags & QUERN_LITERAL) != 0 && length > 0) marked.literal = {{0, length}};
    const auto ids =
        required(tokenizer, "tokenizer")->tokenizer.encode(marked, (flags & QUERN_ADD_SPECIAL) != 0);
    result = hand_over(ids);
    result_count = ids.size();
  });
}

quern_status quern_tokenize_chat(const quern_tokenizer* tokenizer, const char* json, uint32_t flags,
                                 int32_t** tokens, size_t* count, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(tokens, "tokens");
    auto& result_count = cleared(count, "count");
    check_flags(flags, QUERN_NO_GENERATION_PROMPT);
    const auto ids = chat_prompt(required(tokenizer, "tokenizer")->tokenizer, required(json, "json"),
                                 (flags & QUERN_NO_GENERATION_PROMPT) == 0);
    result = hand_over(ids);
    result_count = ids.size();
  });
}

quern_status quern_detokenize(const quern_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                              uint32_t flags, char** text, size_t* length, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(text, "text");
    auto& result_length = cleared(length, "length");
    const Tokenizer& tables = required(tokenizer, "tokenizer")->tokenizer;
    check_flags(flags, QUERN_KEEP_LEADING_SPACE | QUERN_SKIP_CONTROL | QUERN_RAW_BYTES);
    Detokenizer detokenizer(tables, {.skip_control = (flags & QUERN_SKIP_CONTROL) != 0,
                                     .strip_dummy_prefix = (flags & QUERN_KEEP_LEADING_SPACE) == 0});
    std::string whole;
    for (const int32_t token : required_array(tokens, count, "tokens")) {
      if (token < 0 || token >= tables.size()) {
        fail(Code::invalid_argument, "there is no token {}: the ids are 0 to {}", token, tables.size() - 1);
      }
      if ((flags & QUERN_RAW_BYTES) == 0) {
        whole += detokenizer.push(token);
      } else if ((flags & QUERN_SKIP_CONTROL) == 0 || !tables.is_control(token)) {
        whole += tables.piece(token);
      }
    }
    whole += detokenizer.finish();
    result = hand_over(whole);
    result_length = whole.size();
  });
}
