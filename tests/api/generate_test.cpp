#include "api/scripted_model.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int32_t question = ScriptedModel::byte('?');
constexpr int32_t a = ScriptedModel::byte('a');
constexpr int32_t b = ScriptedModel::byte('b');
constexpr int32_t filler = ScriptedModel::byte('-');

Tokens ending_in(int32_t last, size_t length) {
  Tokens tokens(length, filler);
  tokens.back() = last;
  return tokens;
}

class Generate : public WithModel {
 protected:
  std::string generate(const Tokens& prompt, quern_generate_options options = {}) {
    parts.clear();
    options.size = sizeof options;
    options.user = this;
    options.on_token = [](void* user, const quern_token_event* event) {
      auto& self = *static_cast<Generate*>(user);
      self.parts.emplace_back(event->text, event->length);
      self.ids.push_back(event->token);
      return self.parts.size() == self.stop_after ? 0 : 1;
    };
    call(quern_generate, context, tokenizer, prompt.data(), prompt.size(), &options, &result);
    std::string whole;
    for (const std::string& part : parts) whole += part;
    return whole;
  }

  std::string generate_until(const char* stop, int64_t max_tokens = 0) {
    return generate({question}, {.max_tokens = max_tokens, .stop_strings = &stop, .stop_string_count = 1});
  }

  Tokens ids;
  std::vector<std::string> parts;
  size_t stop_after = 0;
  quern_generate_result result{sizeof result};
};

TEST_F(Generate, StreamsWholeCharactersUntilTheReplyEnds) {
  generate({filler, question});
  EXPECT_THAT(parts, ElementsAre(" Yes", "", "", "€", "!", ""));
  EXPECT_THAT(ids, ElementsAre(ScriptedModel::word, ScriptedModel::byte(0xE2), ScriptedModel::byte(0x82),
                               ScriptedModel::byte(0xAC), ScriptedModel::byte('!'), ScriptedModel::eos));
  EXPECT_EQ(result.finish, QUERN_FINISH_END_OF_REPLY);
  EXPECT_EQ(result.generated_tokens, 6);
}

TEST_F(Generate, ANewTextHasNoLeadingSpace) {
  EXPECT_EQ(generate({question}, {.flags = QUERN_NEW_TEXT}), "Yes€!");
}

TEST_F(Generate, AReplyCutInsideACharacterIsStillValid) {
  EXPECT_EQ(generate({question}, {.max_tokens = 3}), " Yes\uFFFD");
  EXPECT_EQ(result.finish, QUERN_FINISH_MAX_TOKENS);
}

TEST_F(Generate, TheLastTokenIsNotEvaluated) {
  EXPECT_EQ(generate(ending_in(a, 6), {.max_tokens = 3}), "bab");
  EXPECT_EQ(held().size(), 8);
}

TEST_F(Generate, StopStringsMaySpanTokensOrNeverComplete) {
  EXPECT_EQ(generate_until("s€"), " Ye");
  EXPECT_EQ(result.finish, QUERN_FINISH_STOP_STRING);
  EXPECT_EQ(result.generated_tokens, 4);
  EXPECT_EQ(generate_until("s€", 4), " Ye");
  EXPECT_EQ(result.finish, QUERN_FINISH_STOP_STRING);
  EXPECT_EQ(generate_until("€!!"), " Yes€!");
  EXPECT_EQ(result.finish, QUERN_FINISH_END_OF_REPLY);
}

TEST_F(Generate, UsesTheContextToItsLastPlace) {
  EXPECT_EQ(generate(ending_in(a, 30)), "bab");
  EXPECT_EQ(result.finish, QUERN_FINISH_CONTEXT_FULL);
  EXPECT_EQ(generate(ending_in(a, 32)), "b");
}

TEST_F(Generate, ABadRequestLeavesTheCacheAlone) {
  generate(ending_in(a, 5), {.max_tokens = 1});
  EXPECT_THAT(failure_of(Code::context_full, [&] { generate(Tokens(33, b)); }),
              AllOf(HasSubstr("33"), HasSubstr("32")));
  failure_of(Code::invalid_argument, [&] { generate({}); });
  failure_of(Code::invalid_argument, [&] { generate({b, ScriptedModel::token_count}); });
  failure_of(Code::invalid_argument, [&] { generate({b}, {.sequence = 2}); });
  failure_of(Code::invalid_argument, [&] { generate({b}, {.flags = 1 << 30}); });
  failure_of(Code::invalid_argument, [&] { generate({b}, {.max_tokens = -1}); });
  failure_of(Code::invalid_argument, [&] { generate({b}, {.top_p = 2}); });
  failure_of(Code::invalid_argument, [&] { generate_until(""); });
  failure_of(Code::invalid_argument, [&] { generate_until("\x82"); });
  failure_of(Code::invalid_argument, [&] { generate_until(nullptr); });
  EXPECT_EQ(held().size(), 5);
}

TEST_F(Generate, ReusesTheCommonPrefixAndLeavesTheCacheOfAColdRun) {
  generate(ending_in(a, 10), {.max_tokens = 4});
  EXPECT_EQ(result.reused_tokens, 0);
  generate(ending_in(a, 10), {.max_tokens = 4});
  EXPECT_EQ(result.reused_tokens, 9);

  Tokens longer = ending_in(a, 10);
  longer.insert(longer.end(), {b, filler, a});
  generate(longer, {.max_tokens = 1});
  EXPECT_EQ(result.reused_tokens, 11);
  const std::vector<float> warm = evaluate({b});
  evaluate(longer, 1);
  EXPECT_EQ(warm, evaluate({b}, 1));
  EXPECT_NE(warm, evaluate({b}, 1)) << "the logits should depend on what came before";
}

TEST_F(Generate, TheCallbackStopsItBetweenTokens) {
  stop_after = 2;
  EXPECT_EQ(generate({a}), "ba");
  EXPECT_EQ(result.finish, QUERN_FINISH_CANCELLED);
  EXPECT_EQ(held().size(), 2);
}

TEST_F(Generate, TheReporterCancelsBetweenStepsAndTheWorkIsKept) {
  const quern_reporter reporter{
      .size = sizeof reporter,
      .on_progress = [](void*, const char*, uint64_t done, uint64_t) { return done < 8 ? 1 : 0; }};
  failure_of(Code::cancelled, [&] { generate(ending_in(a, 20), {.reporter = &reporter}); });
  EXPECT_EQ(generate(ending_in(a, 20), {.max_tokens = 1}), "b");
  EXPECT_EQ(result.reused_tokens, 8);
}

TEST_F(Generate, PenaltiesCountThePromptAndTheReply) {
  EXPECT_NE(generate({b, a}, {.max_tokens = 1, .presence_penalty = 100}), "b");
  EXPECT_EQ(generate({b, a}, {.max_tokens = 1, .penalty_window = 1, .presence_penalty = 100}), "b");
  generate({a}, {.max_tokens = 4, .frequency_penalty = 25});
  EXPECT_THAT(parts, ElementsAre("b", "a", "b", testing::Ne("a")));
}

TEST_F(Generate, APromptThatCanBeCancelledStartsWithASmallStepAndLeavesTheSameCache) {
  const quern_context_options options{.size = sizeof options, .context_tokens = 512, .sequences = 2};
  quern_context_free(std::exchange(context, nullptr));
  call(quern_context_create, model, &options, &context);
  std::vector<uint64_t> steps;
  const quern_reporter reporter{.size = sizeof reporter,
                                .user = &steps,
                                .on_progress = [](void* user, const char*, uint64_t done, uint64_t) {
                                  static_cast<std::vector<uint64_t>*>(user)->push_back(done);
                                  return 1;
                                }};
  EXPECT_EQ(generate(ending_in(a, 300), {.reporter = &reporter, .max_tokens = 1}), "b");
  EXPECT_EQ(steps.at(1), 128);
  EXPECT_EQ(steps.back(), 300);
  evaluate(ending_in(a, 300), 1);
  EXPECT_EQ(evaluate({b}), evaluate({b}, 1));
}

}  // namespace
}  // namespace quern
