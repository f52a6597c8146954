#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> devices_of(const Program& program) {
  std::vector<std::string> names;
  for (const Part& part : program.parts()) names.push_back(part.device().info().name);
  return names;
}

void add_layers(Sample& test) {
  const ir::Value weight = test.weight(format::f16, {32, 32});
  const ir::Value x = test.input({3, 32});
  const ir::Value first = matmul(x, weight);
  const ir::Value picked = take(first, top_k(first, 32));
  test.outputs = {matmul(picked, weight) + first, picked, x};
}

TEST(Placement, WhatIsSwitchedOffMovesWithAWarningAndGivesTheSameAnswer) {
  Sample test;
  add_layers(test);
  std::string warning;
  const Target target = open_target("cpu", {.disable = "top_k"});
  const Program program(target, test.graph(), {[&](std::string_view text) { warning = text; }});
  EXPECT_THAT(devices_of(program), ElementsAre("cpu", "reference", "cpu"));
  EXPECT_EQ(warning, "top_k runs on reference and not on cpu: top_k is switched off (1 node)");
  EXPECT_EQ(test.run(target), test.run(open_device("cpu")));
  EXPECT_THAT(failure_of(Code::unsupported, [&] { test.run(target.alone()); }),
              AllOf(HasSubstr("device cpu cannot run %3 = top_k"), HasSubstr("switched off")));
}

TEST(Placement, AnyRowOfTheTableCanBeSwitchedOff) {
  Sample test;
  const ir::Value x = test.input({1, 4, 32});
  const ir::Value gain = test.floats({32});
  const ir::Value normed = apply(ir::RmsNorm{1e-5F}, x, gain);
  const ir::Value mixed = silu(apply(ir::DepthwiseConv{{{3, 1, 1, 1}}}, normed, test.floats({3, 32})) + gain);
  const ir::Value heads = reshape(mixed, {test.symbol(1) * 4, 2, 16});
  const ir::Value attended = apply(ir::FullAttention{0.25F}, heads, heads, heads);
  test.outputs = {softmax(matmul(attended, test.weight(format::f32, {70, 32})))};
  const std::vector<float> expected = test.run(open_device("reference"));
  const Target usual = open_device("cpu");
  for (const quern_plugin_kernel& row : usual.devices[0].kernels()) {
    const Target target = open_target("cpu", {.disable = row.name});
    const auto program = test.compile(target);
    for (const Part& part : program->parts()) {
      for (const Part::Step& step : part.steps()) {
        for (const int32_t kernel : step.kernels)
          EXPECT_NE(&part.device().kernels()[kernel],
                    &target.devices[0].kernels()[&row - usual.devices[0].kernels().data()]);
      }
    }
    EXPECT_THAT(test.run(target), testing::Pointwise(testing::FloatNear(1e-6F), expected)) << row.name;
  }
  EXPECT_THAT(failure_of(Code::invalid_argument, [] { open_target("cpu", {.disable = "matm"}); }),
              HasSubstr("no such kernel"));
}

TEST(Placement, ACacheStaysOnOneDevice) {
  Sample test;
  const ir::Value x = test.input({1, 1, 4});
  const ir::Value zero = test.indices({0});
  const ir::Value cache = apply(ir::KvWrite{}, test.builder.add(ir::KvCache{{1, 1, 4}}), x, x, zero);
  test.outputs = {relu(apply(ir::Attention{}, x + x, cache, zero, zero, zero))};
  const auto program = test.compile(open_target("cpu", {.disable = "attention"}));
  EXPECT_THAT(devices_of(*program), ElementsAre("reference", "cpu"));
  ASSERT_EQ(program->fallbacks().size(), 3);
  EXPECT_THAT(program->fallbacks()[0].reason, HasSubstr("cache"));
}

TEST(Placement, TheDepthwiseFormCanBeForced) {
  Sample test;
  const ir::Value x = test.input({9, 20});
  test.outputs = {apply(ir::DepthwiseConv{{{3}}}, x, test.floats({3, 20}))};
  const auto expanded = [&](RuntimeOptions options) {
    return test.compile(open_target("cpu", std::move(options)))->fallbacks().size();
  };
  EXPECT_EQ(expanded({}), 0);
  EXPECT_EQ(expanded({.depthwise = DepthwiseForm::im2col}), 1);
  EXPECT_EQ(expanded({.disable = "depthwise_conv"}), 1);
  EXPECT_THAT(
      failure_of(Code::unsupported,
                 [&] { expanded({.disable = "depthwise_conv", .depthwise = DepthwiseForm::direct}); }),
      HasSubstr("directly"));
}

TEST(Placement, WeightsThatNothingNeedsAreNotLoaded) {
  Sample test;
  const ir::Value x = test.input({1, 32});
  test.outputs = {matmul(x, slice(test.weight(format::q8_0, {640, 32}), 64, 32, 0))};
  EXPECT_EQ(test.compile(open_device("cpu"))->parts()[0].memory(std::vector<int64_t>{1}, 1).weight_bytes,
            32 * 34 + 64);
}

}  // namespace
}  // namespace quern
