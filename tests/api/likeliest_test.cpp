// A batch's likeliest tokens, from the host and from a device with its own memory.
#include <atomic>
#include <cstdlib>
#include <numeric>

#include "api/scripted_model.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// The library and its plugins find these first. The sanitizers have their own.
#ifndef __SANITIZE_ADDRESS__
void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace quern {
namespace {

using testing::HasSubstr;

constexpr size_t vocabulary = ScriptedModel::token_count;

class Likeliest : public WithModel, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    const std::string folders = to_utf8(test_plugins() / "gpu") + ":" + to_utf8(plugins());
    const quern_runtime_options devices{.size = sizeof devices, .backend_path = folders.c_str()};
    const quern_model_options options{.size = sizeof options, .device = GetParam()};
    open(ScriptedModel(), &devices, &options);
  }

  // Nine tokens of two sequences, in three steps, of which the second gives no row.
  void evaluate_mixed(size_t top_k, std::span<float> logits, int32_t* top_tokens) {
    for (const int32_t sequence : {0, 1}) call(quern_context_truncate, context, sequence, 0);
    const Tokens tokens = {5, 9, 100, 7, 200, 3, 30, 66, 11};
    const Tokens sequences = {0, 1, 0, 0, 1, 1, 0, 1, 0};
    const std::array<uint8_t, 9> wanted = {1, 0, 1, 1, 0, 0, 0, 0, 1};
    const quern_batch batch{sizeof batch,  nullptr,       tokens.size(), tokens.data(), sequences.data(),
                            wanted.data(), logits.data(), logits.size(), top_k,         top_tokens};
    call(quern_evaluate, context, &batch);
  }

  static constexpr size_t rows = 4;
};

TEST_P(Likeliest, AreTheLargestOfEachRowsLogits) {
  std::vector<float> all(rows * vocabulary);
  evaluate_mixed(0, all, nullptr);
  for (const size_t top_k : {size_t{1}, size_t{40}, size_t{128}, size_t{129}, vocabulary}) {
    std::vector<float> logits(rows * top_k);
    Tokens tokens(rows * top_k);
    evaluate_mixed(top_k, logits, tokens.data());
    for (size_t row = 0; row < rows; ++row) {
      Tokens sorted(vocabulary);
      std::iota(sorted.begin(), sorted.end(), 0);
      std::ranges::stable_sort(sorted, {}, [&](int32_t id) { return -all[row * vocabulary + id]; });
      for (size_t place = 0; place < top_k; ++place) {
        ASSERT_EQ(tokens[row * top_k + place], sorted[place]) << top_k;
        ASSERT_EQ(logits[row * top_k + place], all[row * vocabulary + sorted[place]]) << top_k;
      }
    }
  }
}

TEST_P(Likeliest, MistakesChangeNothing) {
  std::vector<float> logits(rows * 2);
  Tokens tokens(logits.size());
  const auto message_for = [&](size_t top_k, int32_t* top_tokens) {
    std::string message =
        failure_of(Code::invalid_argument, [&] { evaluate_mixed(top_k, logits, top_tokens); });
    EXPECT_THAT(held(), testing::IsEmpty());
    return message;
  };
  EXPECT_THAT(message_for(3, tokens.data()), HasSubstr("room for 12"));
  EXPECT_THAT(message_for(vocabulary + 1, tokens.data()), HasSubstr("ask for 1 to 261"));
  EXPECT_THAT(message_for(2, nullptr), HasSubstr("top_tokens"));
}

TEST_P(Likeliest, AStepAllocatesNothing) {
  if (allocations == 0) GTEST_SKIP() << "the sanitizer's allocator is in use";
  const quern_reporter reporter{.size = sizeof reporter,
                                .on_progress = [](void*, const char*, uint64_t, uint64_t) { return 1; }};
  const auto allocations_of_steps = [&] {
    call(quern_context_truncate, context, 0, 0);
    const int64_t before = allocations;
    int32_t token = ScriptedModel::byte('a');
    for (int step = 0; step < 21; ++step) {
      const int32_t last = token;
      float logit = 0;
      const quern_batch batch{sizeof batch, &reporter, 1, &last, nullptr, nullptr, &logit, 1, 1, &token};
      EXPECT_EQ(quern_evaluate(context, &batch, nullptr), QUERN_OK);
    }
    EXPECT_EQ(token, ScriptedModel::byte('b'));
    return allocations - before;
  };
  EXPECT_GT(allocations_of_steps(), 0) << "buffers grow at first";
  EXPECT_EQ(allocations_of_steps(), 0);
}

INSTANTIATE_TEST_SUITE_P(On, Likeliest, testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_F(WithModel, NonsenseForAGpuIsRefused) {
  constexpr size_t size = sizeof(quern_model_options);
  for (const quern_model_options& options :
       {quern_model_options{.size = size, .gpu_layers = -3}, {.size = size, .gpu_memory = -1}}) {
    quern_model* other = nullptr;
    EXPECT_THAT(failure_of(Code::invalid_argument,
                           [&] { call(quern_model_load, runtime, source, &options, &other); }),
                HasSubstr(options.gpu_layers != 0 ? "gpu_layers" : "gpu_memory"));
  }
}

}  // namespace
}  // namespace quern
