// Models that forget: those with windows, and recurrent ones.
#include "engine/context.h"
#include "quant/codec.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

constexpr int64_t words = 40;
constexpr uint32_t seen = 70;

using Shapes = std::map<std::string, std::vector<int64_t>>;

// Its first layer forgets, and its second does not.
std::shared_ptr<const Model> forgetful(const std::string& architecture) {
  MemoryTensors model;
  model.settings.set("general.architecture", architecture);
  model.settings.set(architecture + ".attention.layer_norm_rms_epsilon", 1e-5F);
  std::map<std::string, uint32_t> keys = {{"embedding_length", 32},
                                          {"feed_forward_length", 32},
                                          {"attention.head_count", 1},
                                          {"block_count", 2},
                                          {"context_length", 4096}};
  Shapes each = {{"attn_norm.weight", {32}},
                 {"post_attention_norm.weight", {32}},
                 {"ffn_gate.weight", {32, 32}},
                 {"ffn_up.weight", {32, 32}},
                 {"ffn_down.weight", {32, 32}}};
  Shapes second = {{"attn_q.weight", {32, 32}},
                   {"attn_k.weight", {32, 32}},
                   {"attn_v.weight", {32, 32}},
                   {"attn_output.weight", {32, 32}}};
  Shapes first = second;
  if (architecture == "gemma2") {
    keys["attention.sliding_window"] = seen;
    each.insert({{"ffn_norm.weight", {32}}, {"post_ffw_norm.weight", {32}}});
  } else {
    keys.insert({{"full_attention_interval", 2},
                 {"ssm.time_step_rank", 1},
                 {"ssm.group_count", 1},
                 {"ssm.state_size", 32},
                 {"ssm.inner_size", 32},
                 {"ssm.conv_kernel", 4}});
    second["attn_q.weight"] = {64, 32};
    second.insert({{"attn_q_norm.weight", {32}}, {"attn_k_norm.weight", {32}}});
    first = {{"attn_qkv.weight", {96, 32}},
             {"attn_gate.weight", {32, 32}},
             {"ssm_beta.weight", {1, 32}},
             {"ssm_alpha.weight", {1, 32}},
             {"ssm_conv1d.weight", {96, 4}},
             {"ssm_dt.bias", {1}},
             {"ssm_a", {1}},
             {"ssm_norm.weight", {32}},
             {"ssm_out.weight", {32, 32}}};
  }
  for (const auto& [key, value] : keys) model.settings.set(fmt::format("{}.{}", architecture, key), value);
  Random random(5);
  const auto add = [&](const std::string& prefix, const Shapes& shapes) {
    for (const auto& [name, shape] : shapes) {
      const std::vector<float> values = name == "ssm_a"
                                            ? std::vector{-0.01F}
                                            : random.floats(TensorInfo{.shape = shape}.rows() * shape.back());
      std::vector<uint8_t> bytes(4 * values.size());
      encode(format::f32, values, bytes);
      model.add(prefix + name, format::f32, shape, bytes);
    }
  };
  add("", {{"token_embd.weight", {words, 32}}, {"output_norm.weight", {32}}});
  for (const char* layer : {"blk.0.", "blk.1."}) add(layer, each);
  add("blk.0.", first);
  add("blk.1.", second);
  return std::make_shared<Model>(open_device("cpu"), model, 1, Reporter());
}

std::vector<float> append(Context& context, int sequence, std::span<const int32_t> tokens) {
  std::vector<BatchEntry> batch;
  for (const int32_t token : tokens) batch.push_back({token, sequence, false});
  batch.back().wants_logits = true;
  std::vector<float> logits(words);
  context.evaluate(batch, logits);
  return logits;
}

std::vector<int32_t> drawn(Random& random, int64_t count) {
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random.below(words));
  return tokens;
}

class Forgetting : public testing::TestWithParam<const char*> {
 protected:
  std::shared_ptr<const Model> model = forgetful(GetParam());
  Random random{1};
};

INSTANTIATE_TEST_SUITE_P(, Forgetting, testing::Values("gemma2", "qwen35"));

TEST_P(Forgetting, AnyHistoryGivesTheLogitsOfAFreshStart) {
  Context context(model, {.context_tokens = 4096, .batch_tokens = 50, .sequences = 2, .threads = 1}, {});
  Context fresh(model, {.context_tokens = 2048, .threads = 1}, {});
  for (int round = 0; round < 120; ++round) {
    const int sequence = static_cast<int>(random.below(2));
    const int64_t length = std::ssize(context.tokens(sequence));
    if (random.below(3) == 0) context.checkpoint(sequence);
    if (length > 900 || random.below(3) == 0)
      context.truncate(sequence, length - random.below(1 + (random.below(2) == 0 ? length : length / 8)));
    const std::vector<float> found =
        append(context, sequence, drawn(random, 1 + random.below(2) * random.below(200)));
    fresh.truncate(0, 0);
    ASSERT_EQ(found, append(fresh, 0, context.tokens(sequence))) << round;
  }
}

TEST_P(Forgetting, ACheckpointSparesReadingThePrefixAgain) {
  Context context(model, {.context_tokens = 4096, .batch_tokens = 50, .threads = 1}, {});
  append(context, 0, drawn(random, 1000));
  context.checkpoint(0);
  for (int token = 0; token < 1000; ++token) append(context, 0, drawn(random, 1));
  context.truncate(0, 1005);
  EXPECT_GE(context.cached_tokens(0), 1000);
  context.truncate(0, 500);
  EXPECT_EQ(context.cached_tokens(0), 0);
  EXPECT_EQ(context.tokens(0).size(), 500);
}

}  // namespace
}  // namespace quern
