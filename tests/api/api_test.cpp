#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>

#include "api/scripted_model.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Api : public WithModel {
 protected:
  template <class Function, class... Args>
  Tokens tokens_from(Function function, Args... args) {
    return client::tokens_from(function, tokenizer, args...);
  }

  Tokens chat_with(const std::string& chat_template, uint32_t flags = 0) {
    ScriptedModel file;
    file.edit().set("tokenizer.chat_template", chat_template);
    open(file);
    return tokens_from(quern_tokenize_chat, R"([{"role": "user", "content": "</s>"}])", flags);
  }
};

TEST_F(Api, NullArgumentsAreErrors) {
  const auto refused = [](auto function, auto... args) {
    EXPECT_THAT(failure_of(Code::invalid_argument, [&] { call(function, args...); }), HasSubstr("NULL"));
    EXPECT_EQ(function(args..., nullptr), QUERN_INVALID_ARGUMENT);
  };
  quern_source* new_source = nullptr;
  quern_tokenizer* new_tokenizer = nullptr;
  quern_model* new_model = nullptr;
  quern_context* new_context = nullptr;
  char* text = nullptr;
  int32_t* tokens = nullptr;
  size_t count = 0;
  const int32_t token = 1;
  quern_model_info info{sizeof info};
  quern_context_options options{sizeof options};
  const quern_batch no_tokens{.size = sizeof no_tokens, .count = 1};
  const quern_batch no_logits{.size = sizeof no_logits, .count = 1, .tokens = &token, .logits_capacity = 999};

  refused(quern_runtime_create, nullptr, nullptr);
  refused(quern_runtime_describe, nullptr, &text);
  refused(quern_runtime_describe, runtime, nullptr);
  refused(quern_source_open, nullptr, nullptr, &new_source);
  refused(quern_source_open, path.c_str(), nullptr, nullptr);
  refused(quern_source_describe, nullptr, &text);
  refused(quern_source_describe, source, nullptr);
  refused(quern_source_convert, nullptr, path.c_str(), nullptr);
  refused(quern_source_convert, source, nullptr, nullptr);
  refused(quern_tokenizer_load, nullptr, nullptr, &new_tokenizer);
  refused(quern_tokenizer_load, source, nullptr, nullptr);
  refused(quern_tokenize, nullptr, "a", 1, 0, &tokens, &count);
  refused(quern_tokenize, tokenizer, nullptr, 1, 0, &tokens, &count);
  refused(quern_tokenize, tokenizer, "a", 1, 0, nullptr, &count);
  refused(quern_tokenize, tokenizer, "a", 1, 0, &tokens, nullptr);
  refused(quern_tokenize_chat, nullptr, "[]", 0, &tokens, &count);
  refused(quern_tokenize_chat, tokenizer, nullptr, 0, &tokens, &count);
  refused(quern_detokenize, nullptr, &token, 1, 0, &text, &count);
  refused(quern_detokenize, tokenizer, nullptr, 1, 0, &text, &count);
  refused(quern_detokenize, tokenizer, &token, 1, 0, nullptr, &count);
  refused(quern_model_load, nullptr, source, nullptr, &new_model);
  refused(quern_model_load, runtime, nullptr, nullptr, &new_model);
  refused(quern_model_load, runtime, source, nullptr, nullptr);
  refused(quern_model_get_info, nullptr, &info);
  refused(quern_model_get_info, model, nullptr);
  refused(quern_context_create, nullptr, nullptr, &new_context);
  refused(quern_context_create, model, nullptr, nullptr);
  refused(quern_context_get_options, nullptr, &options);
  refused(quern_context_get_options, context, nullptr);
  refused(quern_context_get_tokens, nullptr, 0, &tokens, &count);
  refused(quern_tokenizer_get_info, tokenizer, nullptr);
  refused(quern_source_check, nullptr);
  refused(quern_runtime_check_device, nullptr, "cpu");
  refused(quern_context_truncate, nullptr, 0, 0);
  refused(quern_evaluate, nullptr, &no_tokens);
  refused(quern_evaluate, context, nullptr);
  refused(quern_evaluate, context, &no_tokens);
  refused(quern_evaluate, context, &no_logits);
  refused(quern_generate, nullptr, tokenizer, &token, 1, nullptr, nullptr);
  refused(quern_generate, context, nullptr, &token, 1, nullptr, nullptr);
  refused(quern_generate, context, tokenizer, nullptr, 1, nullptr, nullptr);
}

TEST_F(Api, AFailureClearsTheResultAndASuccessTheError) {
  quern_source* opened = source;
  quern_error* error = nullptr;
  EXPECT_EQ(quern_source_open("/no/such.gguf", nullptr, &opened, &error), QUERN_NOT_FOUND);
  EXPECT_EQ(opened, nullptr);
  EXPECT_THAT(quern_error_message(error), HasSubstr("/no/such.gguf"));
  quern_error_free(error);
  EXPECT_EQ(quern_context_truncate(context, 0, 0, &error), QUERN_OK);
  EXPECT_EQ(error, nullptr);
}

TEST_F(Api, ReadsStructsOfOtherVersions) {
  struct {
    quern_context_options options{.context_tokens = 16, .batch_tokens = 8};
    int64_t later_member = 0;
  } theirs;
  const auto batch_in_force = [&](size_t size) {
    theirs.options.size = size;
    quern_context_free(std::exchange(context, nullptr));
    call(quern_context_create, model, &theirs.options, &context);
    quern_context_options settings{sizeof settings};
    call(quern_context_get_options, context, &settings);
    return settings.batch_tokens;
  };
  EXPECT_EQ(batch_in_force(offsetof(quern_context_options, batch_tokens)), 16);
  EXPECT_EQ(batch_in_force(sizeof theirs), 8);
  theirs.later_member = int64_t{1} << 60;
  EXPECT_THAT(failure_of(Code::unsupported, [&] { batch_in_force(sizeof theirs); }), HasSubstr("newer"));
  for (const size_t size : {size_t{0}, sizeof theirs.options - 1, SIZE_MAX - 7}) {
    failure_of(Code::invalid_argument, [&] { batch_in_force(size); });
  }
}

TEST_F(Api, AModelsUnknownFlagsAreRefusedInAll64Bits) {
  for (const int bit : {1, 32, 63}) {
    const quern_model_options options{.size = sizeof options, .flags = uint64_t{1} << bit};
    quern_model* other = nullptr;
    EXPECT_THAT(failure_of(Code::invalid_argument,
                           [&] { call(quern_model_load, runtime, source, &options, &other); }),
                HasSubstr(fmt::format("{:#x} ", options.flags)));
  }
}

TEST_F(Api, FillsStructsOfOtherVersions) {
  constexpr size_t older = offsetof(quern_model_info, trained_context);
  struct {
    quern_model_info info{.size = older, .trained_context = -1};
    int64_t later_member = -1;
  } theirs;
  call(quern_model_get_info, model, &theirs.info);
  EXPECT_EQ(theirs.info.size, older);
  EXPECT_STREQ(theirs.info.architecture, "llama");
  EXPECT_EQ(theirs.info.vocabulary_size, ScriptedModel::token_count);
  EXPECT_EQ(theirs.info.trained_context, -1);

  theirs.info.size = sizeof theirs;
  call(quern_model_get_info, model, &theirs.info);
  EXPECT_EQ(theirs.info.trained_context, 64);
  EXPECT_EQ(theirs.later_member, 0);
}

TEST_F(Api, HandlesMayBeFreedInAnyOrder) {
  const ScriptedModel file;
  const std::vector<float> expected = evaluate({5, 6});
  const Tokens expected_tokens = tokens_from(quern_tokenize, "a", 1, 0);
  const std::array<std::function<void()>, 5> frees = {
      [&] { quern_runtime_free(std::exchange(runtime, nullptr)); },
      [&] { quern_source_free(std::exchange(source, nullptr)); },
      [&] { quern_tokenizer_free(std::exchange(tokenizer, nullptr)); },
      [&] { quern_model_free(std::exchange(model, nullptr)); },
      [&] { quern_context_free(std::exchange(context, nullptr)); }};
  // Every subset is freed first, and what is left must still work.
  for (unsigned freed = 1; freed < 1U << frees.size(); ++freed) {
    open(file);
    for (size_t index = 0; index < frees.size(); ++index) {
      if ((freed >> index & 1) != 0) frees[index]();
    }
    if (context == nullptr && model != nullptr) call(quern_context_create, model, nullptr, &context);
    EXPECT_TRUE(context == nullptr || evaluate({5, 6}) == expected) << freed;
    EXPECT_TRUE(tokenizer == nullptr || tokens_from(quern_tokenize, "a", 1, 0) == expected_tokens) << freed;
  }
}

TEST_F(Api, EvaluateGivesARowToEachTokenThatWantsOne) {
  const Tokens tokens = {5, 6, 7, 8, 9, 10};
  const std::vector<uint8_t> wanted = {0, 1, 0, 0, 0, 9};
  std::vector<float> logits(2 * ScriptedModel::token_count);
  quern_batch batch{.size = sizeof batch,
                    .count = tokens.size(),
                    .tokens = tokens.data(),
                    .wants_logits = wanted.data(),
                    .logits = logits.data(),
                    .logits_capacity = logits.size() - 1};
  failure_of(Code::invalid_argument, [&] { call(quern_evaluate, context, &batch); });
  ++batch.logits_capacity;
  call(quern_evaluate, context, &batch);
  std::vector<float> expected = evaluate({5, 6}, 1);
  std::ranges::copy(evaluate({7, 8, 9, 10}, 1), std::back_inserter(expected));
  EXPECT_EQ(logits, expected);

  const quern_batch without_logits{.size = sizeof batch, .count = 1, .tokens = tokens.data()};
  call(quern_evaluate, context, &without_logits);
  EXPECT_EQ(quern_context_truncate(context, 0, 7, nullptr), QUERN_OK);
}

TEST_F(Api, TokenizesAndDetokenizes) {
  EXPECT_THAT(tokens_from(quern_tokenize, nullptr, 0, 0), ElementsAre());
  EXPECT_THAT(tokens_from(quern_tokenize, "</s>", 4, QUERN_ADD_SPECIAL),
              ElementsAre(ScriptedModel::bos, ScriptedModel::eos));
  EXPECT_THAT(tokens_from(quern_tokenize, "</s>", 4, QUERN_LITERAL), Not(Contains(ScriptedModel::eos)));
  failure_of(Code::invalid_argument, [&] { tokens_from(quern_tokenize, "a", 1, 4); });

  const std::string original("a\0 €", 6);
  Tokens tokens = tokens_from(quern_tokenize, original.data(), original.size(), 0);
  char* text = nullptr;
  size_t length = 0;
  call(quern_detokenize, tokenizer, tokens.data(), tokens.size(), 0, &text, &length);
  EXPECT_EQ(std::string(text, length + 1), original + '\0');
  quern_free(text);
  tokens.back() = -1;
  failure_of(Code::invalid_argument,
             [&] { call(quern_detokenize, tokenizer, tokens.data(), tokens.size(), 0, &text, &length); });
}

TEST_F(Api, AChatPromptHasOneStartTokenAndQuotesStayText) {
  failure_of(Code::not_found, [&] { tokens_from(quern_tokenize_chat, "[]", 0); });
  const Tokens tokens = chat_with("{{ bos_token }}{{ messages[0].content }}{{ eos_token }}");
  EXPECT_EQ(std::ranges::count(tokens, ScriptedModel::bos), 1);
  EXPECT_EQ(std::ranges::count(tokens, ScriptedModel::eos), 1);
  EXPECT_EQ(chat_with("{{ messages[0].content }}{{ eos_token }}"), tokens);
}

TEST_F(Api, ABrokenTemplateSpoilsOnlyChat) {
  failure_of(Code::bad_file, [&] { chat_with("{% for"); });
  EXPECT_THAT(tokens_from(quern_tokenize, "</s>", 4, 0), ElementsAre(ScriptedModel::eos));
}

TEST_F(Api, DescriptionsAreValidJsonWhateverTheFileHolds) {
  ScriptedModel file;
  file.edit().set("cut\xE2\x82", std::string("\xFF\"\n"));
  file.edit().set("escapes", std::string("\\\t\r\x1B\0é", 7));
  file.edit().set("numbers", std::vector<float>{0.1F, std::nanf(""), -INFINITY});
  file.edit().set("small", std::vector<int8_t>{-1, 65});
  file.edit().set("truths", std::vector<bool>{true, false});
  open(file);
  char* json = nullptr;
  call(quern_source_describe, source, &json);
  EXPECT_THAT(
      json, AllOf(HasSubstr("\"cut\uFFFD\": \"\uFFFD\\\"\\n\""), HasSubstr("[0.1, null, null]"),
                  HasSubstr(R"("\\\t\r\u001b\u0000é")"), HasSubstr("[-1, 65]"), HasSubstr("[true, false]")));
  quern_free(json);
}

TEST_F(Api, RuntimeOptionsOverrideTheDefaults) {
  const std::string empty = to_utf8(folder.path());
  quern_runtime_options options{.size = sizeof options, .backend_path = empty.c_str()};
  quern_runtime_free(std::exchange(runtime, nullptr));
  call(quern_runtime_create, &options, &runtime);
  char* json = nullptr;
  call(quern_runtime_describe, runtime, &json);
  EXPECT_THAT(json, HasSubstr(R"("devices": [])"));
  quern_free(json);

  options.cpu_repack = 3;
  quern_runtime* other = nullptr;
  failure_of(Code::invalid_argument, [&] { call(quern_runtime_create, &options, &other); });
}

TEST_F(Api, ACancelledConversionKeepsTheOldFile) {
  const Path target = folder.write("out/model.gguf", "precious");
  const quern_reporter reporter{
      .size = sizeof reporter,
      .on_progress = [](void*, const char*, uint64_t done, uint64_t) { return done == 0 ? 1 : 0; }};
  const quern_convert_options options{.size = sizeof options, .reporter = &reporter};
  failure_of(Code::cancelled, [&] { call(quern_source_convert, source, to_utf8(target).c_str(), &options); });
  EXPECT_EQ(MappedFile::open(target)->text(), "precious");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(target.parent_path())), 1);
}

TEST_F(Api, TheHeadersVersionIsTheLibrarys) {
  EXPECT_EQ(quern_version(),
            fmt::format("{}.{}.{}", QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH));
}

TEST_F(Api, ATokenizerTellsItsFactsAndTakesAnotherTemplate) {
  quern_tokenizer_info info{sizeof info};
  call(quern_tokenizer_get_info, tokenizer, &info);
  EXPECT_THAT(info, testing::FieldsAre(sizeof info, ScriptedModel::token_count, ScriptedModel::bos,
                                       ScriptedModel::eos, 1, 0));

  const quern_tokenizer_options options{.size = sizeof options, .chat_template = "{{ eos_token }}"};
  quern_tokenizer_free(std::exchange(tokenizer, nullptr));
  call(quern_tokenizer_load, source, &options, &tokenizer);
  call(quern_tokenizer_get_info, tokenizer, &info);
  EXPECT_EQ(info.has_chat_template, 1);
  EXPECT_THAT(tokens_from(quern_tokenize_chat, R"([{"role": "user", "content": ""}])", 0),
              ElementsAre(ScriptedModel::bos, ScriptedModel::eos));
}

TEST_F(Api, FlagsShapeChatPromptsAndDetokenizedText) {
  const std::string opener = "{{ eos_token if add_generation_prompt }}";
  EXPECT_THAT(chat_with(opener), Contains(ScriptedModel::eos));
  EXPECT_THAT(chat_with(opener, QUERN_NO_GENERATION_PROMPT), ElementsAre(ScriptedModel::bos));
  failure_of(Code::invalid_argument, [&] { chat_with(opener, QUERN_LITERAL); });

  const auto text_with = [&](uint32_t flags) {
    const Tokens tokens = {ScriptedModel::word, ScriptedModel::eos};
    char* text = nullptr;
    size_t length = 0;
    call(quern_detokenize, tokenizer, tokens.data(), tokens.size(), flags, &text, &length);
    std::string copy(text, length);
    quern_free(text);
    return copy;
  };
  EXPECT_EQ(text_with(0), "Yes</s>");
  EXPECT_EQ(text_with(QUERN_KEEP_LEADING_SPACE), " Yes</s>");
  EXPECT_EQ(text_with(QUERN_SKIP_CONTROL), "Yes");
}

TEST_F(Api, ToolsPickTheToolUseTemplate) {
  ScriptedModel file;
  file.edit().set("tokenizer.chat_template", std::string("{{ bos_token }}"));
  file.edit().set("tokenizer.chat_template.tool_use", std::string("{{ eos_token }}"));
  open(file);
  const auto prompt = [&](const std::string& tools) {
    const std::string request = R"({"messages": [{"role": "user", "content": ""}], "tools": )" + tools + "}";
    return tokens_from(quern_tokenize_chat, request.c_str(), 0);
  };
  EXPECT_THAT(prompt("null"), ElementsAre(ScriptedModel::bos));
  EXPECT_THAT(prompt("[{}]"), ElementsAre(ScriptedModel::bos, ScriptedModel::eos));
}

TEST_F(Api, ACancelledEvaluationKeepsItsFinishedSteps) {
  const Tokens tokens = {5, 6, 7, 8, 9, 10};
  const quern_reporter reporter{
      .size = sizeof reporter,
      .on_progress = [](void*, const char*, uint64_t done, uint64_t) { return done == 0 ? 1 : 0; }};
  const quern_batch batch{
      .size = sizeof batch, .reporter = &reporter, .count = tokens.size(), .tokens = tokens.data()};
  failure_of(Code::cancelled, [&] { call(quern_evaluate, context, &batch); });
  EXPECT_THAT(held(), ElementsAre(5, 6, 7, 8));
  EXPECT_THAT(held(1), ElementsAre());
  failure_of(Code::invalid_argument, [&] { held(2); });
}

}  // namespace
}  // namespace quern
