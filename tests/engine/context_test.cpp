#include "engine/context.h"

#include <thread>

#include "quant/codec.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t vocabulary = 50;

MemoryTensors tiny_llama(int64_t token_count = vocabulary) {
  MemoryTensors model;
  Random random(3);
  model.settings.set("general.architecture", std::string("llama"));
  for (const auto& [key, value] : std::map<std::string, uint32_t>{{"embedding_length", 64},
                                                                  {"feed_forward_length", 96},
                                                                  {"attention.head_count", 2},
                                                                  {"attention.head_count_kv", 1},
                                                                  {"block_count", 2},
                                                                  {"context_length", 300}}) {
    model.settings.set("llama." + key, value);
  }
  model.settings.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  const auto matrix = [&](const std::string& name, int64_t rows, int64_t columns) {
    model.add(name + ".weight", format::q8_0, {rows, columns}, random.weights(format::q8_0, rows * columns));
  };
  const auto gain = [&](const std::string& name) {
    std::vector<uint8_t> bytes(64 * 4);
    encode(format::f32, random.floats(64, 4), bytes);
    model.add(name + ".weight", format::f32, {64}, bytes);
  };
  matrix("token_embd", token_count, 64);
  gain("output_norm");
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    for (const char* name : {"attn_norm", "ffn_norm"}) gain(layer + name);
    for (const char* name : {"attn_q", "attn_output"}) matrix(layer + name, 64, 64);
    for (const char* name : {"attn_k", "attn_v"}) matrix(layer + name, 32, 64);
    for (const char* name : {"ffn_gate", "ffn_up"}) matrix(layer + name, 96, 64);
    matrix(layer + "ffn_down", 64, 96);
  }
  return model;
}

std::vector<BatchEntry> prompt(uint32_t seed, int length, int32_t sequence = 0) {
  Random random(seed);
  std::vector<BatchEntry> batch(length);
  for (BatchEntry& entry : batch) entry = {static_cast<int32_t>(random.below(vocabulary)), sequence, false};
  batch.back().wants_logits = true;
  return batch;
}

std::vector<float> logits_of(Context& context, std::span<const BatchEntry> batch) {
  std::vector<float> logits(std::ranges::count(batch, true, &BatchEntry::wants_logits) * vocabulary);
  context.evaluate(batch, logits);
  return logits;
}

class Engine : public testing::Test {
 protected:
  std::vector<float> cold(std::span<const BatchEntry> batch, ContextOptions options = {}) const {
    Context context(model, options, {});
    return logits_of(context, batch);
  }

  std::shared_ptr<const Model> model =
      std::make_shared<Model>(open_device("cpu"), tiny_llama(), 1, Reporter());
};

TEST_F(Engine, LogitsDoNotDependOnChunksOrThreads) {
  const std::vector<float> whole = cold(prompt(1, 290), {.threads = 1});
  for (const int64_t batch : {1, 3, 7, 64, 270}) {
    EXPECT_EQ(cold(prompt(1, 290), {.batch_tokens = batch, .threads = 1 + static_cast<int>(batch % 5)}),
              whole)
        << batch;
  }
  EXPECT_NE(cold(prompt(2, 290)), whole);
}

TEST_F(Engine, AStepEndsWhenItsLogitsFill128MiB) {
  model = std::make_shared<Model>(open_device("cpu"), tiny_llama(1 << 17), 1, Reporter());
  std::vector<BatchEntry> batch = prompt(1, 270);
  std::vector<int32_t> alone(1), tokens(260);
  std::vector<float> logits(260);
  Context(model, {}, {}).evaluate_likeliest(batch, 1, alone, logits);
  const float last = logits[0];
  for (BatchEntry& entry : std::span(batch).subspan(10)) entry.wants_logits = true;
  std::vector<size_t> starts;
  Context(model, {}, {}).evaluate_likeliest(batch, 1, tokens, logits, [&](size_t done) {
    starts.push_back(done);
    return true;
  });
  EXPECT_THAT(starts, testing::ElementsAre(0, 10 + 256));
  EXPECT_EQ(std::pair(tokens.back(), logits.back()), std::pair(alone[0], last));
}

TEST_F(Engine, APromptAmongEightGivesTheSameLogits) {
  std::vector<BatchEntry> mixed;
  for (int position = 0; position < 70; ++position) {
    for (int sequence = 0; sequence < 8; ++sequence)
      mixed.push_back(prompt(sequence, 70, sequence)[position]);
  }
  const std::vector<float> all = cold(mixed, {.batch_tokens = 50, .sequences = 8});
  for (int sequence = 0; sequence < 8; ++sequence) {
    const auto first = all.begin() + sequence * vocabulary;
    EXPECT_EQ(cold(prompt(sequence, 70)), std::vector(first, first + vocabulary));
  }
}

TEST_F(Engine, AReusedPrefixEqualsAColdRun) {
  Context context(model, {}, {});
  logits_of(context, prompt(1, 200));
  context.truncate(0, 70);
  std::vector<BatchEntry> changed = prompt(1, 71);
  changed.pop_back();
  std::ranges::copy(prompt(2, 100), std::back_inserter(changed));
  EXPECT_EQ(logits_of(context, std::span(changed).subspan(70)), cold(changed));
}

TEST_F(Engine, ContextsShareAModelAcrossThreads) {
  std::vector<float> other;
  std::thread thread([&] { other = cold(prompt(1, 100), {.batch_tokens = 2}); });
  const std::vector<float> mine = cold(prompt(1, 100), {.batch_tokens = 2});
  thread.join();
  EXPECT_EQ(mine, other);
}

TEST_F(Engine, RefusalsLeaveTheContextAsItWas) {
  Context context(model, {.context_tokens = 10}, {});
  logits_of(context, prompt(1, 4));
  EXPECT_THAT(failure_of(Code::context_full, [&] { logits_of(context, prompt(1, 7)); }),
              HasSubstr("11 tokens do not fit in a context of 10"));
  const std::vector<BatchEntry> bad = {{1}, {vocabulary}};
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { logits_of(context, bad); }), HasSubstr("no token 50"));
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { logits_of(context, prompt(1, 1, 1)); }),
              HasSubstr("sequence 1"));
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { context.evaluate(prompt(1, 1), {}); }),
              HasSubstr("room"));
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { context.truncate(99999, -1); }),
              HasSubstr("sequence 99999:"));
  EXPECT_EQ(context.tokens(0).size(), 4);
  EXPECT_EQ(logits_of(context, prompt(1, 6)).size(), vocabulary);
}

TEST_F(Engine, CancellingKeepsTheStepsDone) {
  Context context(model, {.batch_tokens = 8}, {});
  std::vector<float> logits(vocabulary);
  failure_of(Code::cancelled,
             [&] { context.evaluate(prompt(1, 40), logits, [](size_t done) { return done < 16; }); });
  EXPECT_EQ(context.tokens(0).size(), 16);
}

TEST(ModelErrors, AllProblemsAreNamedAtOnce) {
  MemoryTensors source = tiny_llama();
  for (TensorInfo& tensor : source.infos) {
    if (tensor.name.ends_with("ffn_up.weight")) tensor.name += ".renamed";
    if (tensor.name == "blk.1.attn_k.weight") tensor.shape = {64, 32};
    if (tensor.name == "token_embd.weight") tensor = {tensor.name, tensor.shape, nullptr, "unknown type 137"};
  }
  EXPECT_THAT(failure_of(Code::unsupported, [&] { build_language_model(source); }),
              AllOf(HasSubstr("blk.0.ffn_up.weight is missing; likewise in layers 1"),
                    HasSubstr("blk.1.attn_k.weight is [64 x 32] but the model's settings call for [32 x 64]"),
                    HasSubstr("token_embd.weight is stored as unknown type 137"), Not(HasSubstr("renamed"))));
  source.settings.set("general.architecture", std::string("mamba9"));
  EXPECT_THAT(failure_of(Code::unsupported, [&] { build_language_model(source); }),
              AllOf(HasSubstr("mamba9"), HasSubstr("llama, gpt2"), HasSubstr("unknown type 137")));
}

TEST(ModelErrors, NothingThatChangesTheResultIsIgnoredSilently) {
  MemoryTensors source = tiny_llama();
  source.settings.set("llama.block_count", 1U);
  std::string warning;
  const Model model(open_device("cpu"), source, 1, {[&](std::string_view text) { warning = text; }});
  EXPECT_THAT(warning, AllOf(HasSubstr("9 tensors"), HasSubstr("blk.1.attn_norm.weight")));

  source.settings.set("llama.attention.causal", false);
  source.settings.set("llama.rope.scaling.type", std::string("axial"));
  source.add("rope_freqs.weight", format::f32, {16}, std::vector<uint8_t>(64));
  EXPECT_THAT(failure_of(Code::unsupported, [&] { build_language_model(source); }),
              AllOf(HasSubstr("not causal"), HasSubstr("axial"), HasSubstr("must be finite")));
}

TEST(ModelErrors, WildSettingsAreErrors) {
  for (const char* key :
       {"embedding_length", "feed_forward_length", "attention.head_count", "attention.head_count_kv",
        "attention.key_length", "rope.dimension_count", "block_count"}) {
    for (const uint32_t value : {0U, 999U, 1U << 24, 0xFFFFFFFFU}) {
      MemoryTensors source = tiny_llama();
      source.settings.set(std::string("llama.") + key, value);
      EXPECT_THROW(build_language_model(source), Error) << key << " = " << value;
    }
  }
}

}  // namespace
}  // namespace quern
