// Past a limit comes a refusal. The tests named ...Finish have inputs that quadratic work would take minutes
// on.
#include "support/helpers.h"
#include "text/pattern.h"
#include "text/tokenizer.h"

namespace quern {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

Vocabulary vocabulary_of(std::vector<std::string> tokens) {
  Vocabulary vocabulary;
  vocabulary.kinds.assign(tokens.size(), TokenKind::normal);
  vocabulary.tokens = std::move(tokens);
  return vocabulary;
}

Vocabulary splitting_by(const std::vector<std::string>& patterns) {
  Vocabulary vocabulary = vocabulary_of({"a"});
  for (const std::string& pattern : patterns) {
    vocabulary.pipeline.pre_tokenizer.push_back({PreTokenizerStep::Kind::split, pattern});
  }
  return vocabulary;
}

Vocabulary from_files(const std::string& tokens, const std::string& more = "",
                      const std::string& config = "{}") {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", R"({"model": {"merges": [], "vocab": {)" + tokens + "}}" + more + "}");
  folder.write("tokenizer_config.json", config);
  return vocabulary_from_folder(folder.path());
}

// `with(size)` gives a vocabulary in which something has that size.
template <class With>
void expect_limit(size_t limit, Code code, const std::string& message, With with) {
  EXPECT_NO_THROW(check_vocabulary(with(limit)));
  EXPECT_THAT(failure_of(code, [&] { check_vocabulary(with(limit + 1)); }), HasSubstr(message));
}

TEST(TokenizerLimits, Tokens) {
  const auto one_token = [](size_t size) { return vocabulary_of({std::string(size, 'a')}); };
  expect_limit(4096, Code::unsupported, "token 0 has 4,097 bytes; the limit is 4,096", one_token);
  expect_limit(1024, Code::unsupported, "added token 0 has 1,025 bytes; the limit is 1,024",
               [&](size_t size) {
                 Vocabulary vocabulary = one_token(size);
                 vocabulary.added = {{0}};
                 return vocabulary;
               });
  const Vocabulary crowded = vocabulary_of(std::vector<std::string>(max_vocabulary_size + 1));
  EXPECT_THAT(failure_of(Code::bad_file, [&] { check_vocabulary(crowded); }), HasSubstr("1 to 4,194,304"));
}

TEST(TokenizerLimits, Steps) {
  expect_limit(16, Code::unsupported, "more than 16",
               [](size_t count) { return splitting_by(std::vector<std::string>(count, "a")); });
  expect_limit(16384, Code::unsupported, "the limit is 16,384",
               [](size_t size) { return splitting_by({std::string(size, 'a')}); });
  const auto normalizing = [](NormalizerStep step) {
    Vocabulary vocabulary = vocabulary_of({"a"});
    vocabulary.pipeline.normalizer = {std::move(step)};
    return vocabulary;
  };
  using enum NormalizerStep::Kind;
  expect_limit(64, Code::unsupported, "65 bytes; the limit is 64",
               [&](size_t size) { return normalizing({prepend, std::string(size, 'a')}); });
  expect_limit(64, Code::unsupported, "65 bytes; the limit is 64",
               [&](size_t size) { return normalizing({replace, "", std::string(size, 'a')}); });
  expect_limit(16, Code::unsupported, "17 times longer",
               [&](size_t size) { return normalizing({replace, std::string(size, 'a'), "a"}); });
}

TEST(TokenizerLimits, Templates) {
  for (const auto field : {&Vocabulary::chat_template, &Vocabulary::tool_template}) {
    expect_limit(1 << 20, Code::bad_file, "limit of 1,048,576", [&](size_t size) {
      Vocabulary vocabulary = vocabulary_of({"a"});
      (vocabulary.*field).assign(size, 'a');
      return vocabulary;
    });
  }
}

TEST(TokenizerLimits, EndsOfGeneration) {
  expect_limit(1024, Code::bad_file, "the limit is 1,024", [](size_t count) {
    Metadata metadata;
    metadata.set("tokenizer.ggml.model", std::string("llama"));
    metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"a"});
    metadata.set("tokenizer.ggml.eos_token_ids", std::vector<int32_t>(count));
    return vocabulary_from_gguf(metadata, {});
  });
}

TEST(TokenizerLimits, UnusedIds) {
  const std::string message = "the limit is 65,536 unused ids";
  expect_limit(65536, Code::bad_file, message,
               [](size_t id) { return from_files(fmt::format("\"a\": {}", id)); });
  expect_limit(65537, Code::bad_file, message, [](size_t id) {
    return from_files("\"a\": 0", fmt::format(R"(, "added_tokens": [{{"id": {}, "content": "b"}}])", id));
  });
  expect_limit(65537, Code::bad_file, message, [](size_t id) {
    return from_files("\"a\": 0", "",
                      fmt::format(R"({{"added_tokens_decoder": {{"{}": {{"content": "b"}}}}}})", id));
  });
}

TEST(TokenizerLimits, BacktrackingIsCountedOverTheWholeText) {
  const std::string costly = "(?:a|a){0,12}[bc]|a";
  EXPECT_THAT(Tokenizer(splitting_by({costly})).encode({std::string(20, 'a')}, false), SizeIs(20));
  std::string words;
  while (words.size() < 128 << 10) words += "aaaaaaaaaaaaaaa ";
  for (const std::vector<std::string>& patterns :
       {std::vector{costly}, {" ", costly}, {"(?:a|a){0,12}[bc]"}, {"[a ]*[ab][cd]|."}}) {
    EXPECT_THAT(
        failure_of(Code::unsupported, [&] { Tokenizer(splitting_by(patterns)).encode({words}, false); }),
        HasSubstr("match limit exceeded"));
  }
}

TEST(TokenizerLimits, BacktrackingMemory) {
  std::string pattern = "(?:a|b)*[cd]";
  for (int group = 0; group < 1000; ++group) pattern += "()";  // each widens every saved state
  const Tokenizer tokenizer(splitting_by({pattern}));
  EXPECT_THAT(failure_of(Code::unsupported, [&] { tokenizer.encode({std::string(10'000, 'a')}, false); }),
              HasSubstr("heap limit exceeded"));
}

TEST(TokenizerLimits, ACostlyPositionDoesNotMoveTheMatches) {
  const std::string run(5000, 'a');
  const std::string text = "é" + run.substr(0, 400) + "é" + run + "bc" + run.substr(0, 400);
  std::vector<std::string> words;
  Pattern::Budget budget;
  Pattern("a*[ab][cd]").split(text, budget, [&](std::string_view word) { words.emplace_back(word); });
  EXPECT_THAT(words, ElementsAre("é" + run.substr(0, 400) + "é", run + "bc", run.substr(0, 400)));
}

TEST(TokenizerLimits, PatternsAreEscapedInMessages) {
  for (const char* pattern : {"\x1B(", "\x1B\\w", "\x1B(*COMMIT)"}) {
    EXPECT_THAT(failure_of(Code::unsupported, [&] { const Pattern refused(pattern); }),
                Not(HasSubstr("\x1B")));
  }
}

TEST(TokenizerLimits, ManySpecialTokensFinish) {
  constexpr int count = 100'000;
  std::string specials = R"("b")";
  for (int i = 0; i < count; ++i) specials += fmt::format(R"(,"<{:06}>")", i);
  const Vocabulary vocabulary =
      from_files(R"("a": 0, "b": 1)", "", R"({"additional_special_tokens": [)" + specials + "]}");
  EXPECT_THAT(Tokenizer(vocabulary).encode({"b<099999>"}, false), ElementsAre(1, count + 1));
}

TEST(TokenizerLimits, AddedTokensThatNearlyMatchFinish) {
  Vocabulary vocabulary = vocabulary_of({"a"});
  for (int32_t id = 1; id < 1024; ++id) {
    vocabulary.tokens.push_back(std::string(id, 'a') + 'b');
    vocabulary.kinds.push_back(TokenKind::user_defined);
    vocabulary.added.push_back({id});
  }
  vocabulary.chat_template.assign(1 << 18, 'a');
  const Tokenizer tokenizer(vocabulary);
  EXPECT_THAT(tokenizer.encode({vocabulary.chat_template}, false), testing::AllOf(SizeIs(1 << 18), Each(0)));
  EXPECT_THAT(tokenizer.encode({std::string(1024, 'a') + "baab"}, false), ElementsAre(0, 1023, 2));
}

}  // namespace
}  // namespace quern
