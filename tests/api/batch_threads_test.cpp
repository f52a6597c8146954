#include <quern/batch.h>

#include <future>

#include "api/scripted_model.h"

namespace quern {
namespace {

using testing::HasSubstr;

// Log-probabilities show every bit of the logits, and so of the cache.
struct Said {
  Tokens tokens;
  std::vector<double> log_probabilities;

  void add(const quern_token_event& event) {
    tokens.push_back(event.token);
    log_probabilities.push_back(event.likeliest_log_probabilities[1]);
  }
  bool operator==(const Said&) const = default;
};

class Batched : public WithModel {
 protected:
  using Job = std::unique_ptr<quern_job, void (*)(quern_job*)>;

  void SetUp() override {
    WithModel::SetUp();
    quern_context_options options{
        .size = sizeof options, .context_tokens = 400, .batch_tokens = 50, .threads = 1};
    quern_context_free(context);
    call(quern_context_create, model, &options, &context);
    options.sequences = 3;
    call(quern_batcher_create, model, tokenizer, &options, &batcher);
  }
  void TearDown() override {
    quern_batcher_free(batcher);
    WithModel::TearDown();
  }

  // Prompts agree in their first `common` tokens, and end in "a".
  static Tokens prompt(int common, int own, int seed) {
    Tokens tokens(common + own, ScriptedModel::byte('a'));
    for (int index = 0; index + 1 < common + own; ++index)
      tokens[index] = ScriptedModel::byte(index < common ? index % 100 : 100 + (seed + index) % 150);
    return tokens;
  }
  static quern_generate_options up_to(int64_t tokens) {
    return {.size = sizeof(quern_generate_options),
            .flags = QUERN_LOG_PROBABILITIES,
            .max_tokens = tokens,
            .likeliest_count = 2};
  }

  Job start(const Tokens& tokens, const quern_generate_options& options = up_to(3)) const {
    quern_job* job = nullptr;
    call(quern_job_start, batcher, tokens.data(), tokens.size(), &options, &job);
    return {job, quern_job_free};
  }
  static Said finish(const Job& job) {
    Said said;
    quern_token_event event{sizeof event};
    for (int32_t state = 0; state != QUERN_JOB_FINISHED;) {
      call(quern_job_next, job.get(), 60, &state, &event);
      if (state == QUERN_JOB_TOKEN) said.add(event);
    }
    return said;
  }
  static int64_t reused_by(const Job& job) {
    quern_generate_result result{sizeof result};
    call(quern_job_get_result, job.get(), &result);
    return result.reused_tokens;
  }
  Said cold(const Tokens& tokens) {
    Said said;
    quern_generate_options options = up_to(3);
    options.user = &said;
    options.on_token = [](void* user, const quern_token_event* event) {
      static_cast<Said*>(user)->add(*event);
      return 1;
    };
    call(quern_context_truncate, context, 0, 0);
    call(quern_generate, context, tokenizer, tokens.data(), tokens.size(), &options, nullptr);
    return said;
  }
  quern_batcher_info info() const {
    quern_batcher_info counts{sizeof counts};
    call(quern_batcher_get_info, batcher, &counts);
    return counts;
  }

  quern_batcher* batcher = nullptr;
};

TEST_F(Batched, JobsThatStartTogetherReadTheirCommonPagesOnce) {
  const Job first = start(prompt(140, 200, 1)), second = start(prompt(140, 9, 2));
  EXPECT_EQ(finish(first), cold(prompt(140, 200, 1)));
  EXPECT_EQ(finish(second), cold(prompt(140, 9, 2)));
  EXPECT_EQ(reused_by(second), 128);
  EXPECT_EQ(info().prompt_tokens, 340 + 149 - 128);
  EXPECT_EQ(info().generated_tokens, 6);
}

TEST_F(Batched, AConversationReturnsToItsSlot) {
  for (int seed = 0; seed < 3; ++seed) finish(start(prompt(0, 20, seed)));
  const Job again = start(prompt(0, 30, 1));
  EXPECT_EQ(finish(again), cold(prompt(0, 30, 1)));
  EXPECT_EQ(reused_by(again), 19);
}

// Prompts part inside pages that other slots hold, and some jobs are dropped midway.
TEST_F(Batched, EachThreadGetsWhatItWouldAlone) {
  std::vector<std::future<std::vector<std::pair<Tokens, Said>>>> clients(4);
  for (size_t seed = 0; seed < clients.size(); ++seed) {
    clients[seed] = std::async(std::launch::async, [this, seed] {
      std::minstd_rand random(seed + 1);
      std::vector<std::pair<Tokens, Said>> heard;
      for (int round = 0; round < 6; ++round) {
        const auto draw = [&](int below) { return static_cast<int>(random() % below); };
        const int common = 60 + draw(80);
        const Tokens tokens = prompt(common, 2 + round, draw(100));
        const Job job = start(tokens);
        if (round != 2) heard.emplace_back(tokens, finish(job));
      }
      return heard;
    });
  }
  for (auto& client : clients) {
    for (const auto& [tokens, said] : client.get()) EXPECT_EQ(said, cold(tokens));
  }
  EXPECT_GT(info().reused_tokens, 1000);
}

TEST_F(Batched, AFreedJobTakesPartInNoLaterStep) {
  Job job = start(prompt(0, 2, 0), up_to(0));
  quern_token_event event{sizeof event};
  int32_t state = 0;
  call(quern_job_next, job.get(), 60, &state, &event);
  job.reset();
  const int64_t before = info().generated_tokens;
  finish(start(prompt(0, 2, 1)));
  EXPECT_LE(info().generated_tokens, before + 1 + 3);
  EXPECT_EQ(info().running_jobs, 0);
}

TEST_F(Batched, NullHandlesAreErrors) {
  const int32_t token = 5;
  int32_t state = 0;
  quern_job* job = nullptr;
  quern_token_event event{sizeof event};
  quern_generate_result result{sizeof result};
  quern_batcher_info counts{sizeof counts};
  EXPECT_EQ(quern_batcher_get_info(nullptr, &counts, nullptr), QUERN_INVALID_ARGUMENT);
  EXPECT_EQ(quern_job_start(nullptr, &token, 1, nullptr, &job, nullptr), QUERN_INVALID_ARGUMENT);
  EXPECT_EQ(quern_job_next(nullptr, 0, &state, &event, nullptr), QUERN_INVALID_ARGUMENT);
  EXPECT_EQ(quern_job_get_result(nullptr, &result, nullptr), QUERN_INVALID_ARGUMENT);
}

TEST_F(Batched, OneJobsFailureSparesTheOthers) {
  failure_of(Code::context_full, [&] { start(Tokens(401, 5)); });
  failure_of(Code::invalid_argument,
             [&] { start({5}, {.size = sizeof(quern_generate_options), .sequence = 1}); });
  std::vector<quern_logit_bias> biases(ScriptedModel::token_count);
  for (int32_t token = 0; token < ScriptedModel::token_count; ++token) biases[token] = {token, -INFINITY};
  quern_generate_options options = up_to(3);
  options.biases = biases.data(), options.bias_count = biases.size();
  const Job sound = start(prompt(0, 9, 0)), doomed = start(prompt(0, 9, 1), options);
  quern_batcher_free(std::exchange(batcher, nullptr));
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { finish(doomed); }), HasSubstr("rule out every token"));
  EXPECT_EQ(finish(sound), cold(prompt(0, 9, 0)));
}

}  // namespace
}  // namespace quern
