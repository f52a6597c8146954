#include <cmath>

#include "support/graph_runner.h"

namespace quern {
namespace {

using testing::HasSubstr;

TEST(Program, ADeclinedCompositeIsExpandedOnTheSameDevice) {
  Sample test;
  test.outputs = {softmax(test.input({1, 2}, {0.0F, std::log(3.0F)}))};
  const auto cpu = open_device("cpu");
  ASSERT_EQ(cpu.devices[0].check(test.builder.finish(test.outputs)).size(), 1);
  EXPECT_TRUE(cpu.devices[0].check(test.compile(cpu)->parts()[0].graph()).empty());
  EXPECT_THAT(test.run(cpu), testing::Pointwise(testing::FloatNear(1e-6F), {0.25F, 0.75F}));
}

TEST(Program, HasNoInstancesUntilItsWeightsAreLoaded) {
  Sample test;
  const ir::Value x = test.input({1, 32});
  test.outputs = {matmul(x, test.weight(format::f16, {4, 32}))};
  const auto program =
      std::make_shared<Program>(open_device("cpu"), test.builder.finish(test.outputs), Reporter());
  const Reporter cancel = {.on_progress = [](std::string_view, uint64_t, uint64_t) { return false; }};
  failure_of(Code::cancelled, [&] { program->load_weights(test.tensors, 1, cancel); });
  EXPECT_THAT(failure_of(Code::invalid_argument,
                         [&] { const Instance instance(program, std::vector<int64_t>{1}, 1); }),
              HasSubstr("each of its weights"));
}

TEST(Program, PackingDoesNotWiden) {
  Sample test;
  const ir::Value x = test.input({1, 256});
  test.outputs = {matmul(x, test.weight(format::q6_k, {64, 256}))};
  const std::vector<int64_t> bounds = {1};
  const auto packed = test.compile(open_device("cpu"));
  EXPECT_STREQ(packed->parts()[0].weight_info(0).layout, "panels");
  EXPECT_EQ(packed->parts()[0].memory(bounds, 1).weight_bytes, 64 * 210);
  const auto mapped = test.compile(open_device("cpu", {.cpu_repack = false}));
  EXPECT_STREQ(mapped->parts()[0].weight_info(0).layout, "file");
  EXPECT_EQ(mapped->parts()[0].memory(bounds, 1).weight_bytes, 0);
}

TEST(Program, WeightsLargerThanMemoryStayInTheirFileWithAWarning) {
  ir::Builder builder;
  const ir::Value x = builder.add(ir::Input{"x", ir::Kind::floats, {1, 1 << 17}});
  ir::Value y = x;
  for (int layer = 0; layer < 1000; ++layer) {
    y = matmul(y, builder.add(ir::Weight{"huge", &format::f32, ir::Kind::weight, {1 << 17, 1 << 17}}));
  }
  std::string warning;
  const Program program(open_device("cpu"), builder.finish({y}),
                        {[&](std::string_view text) { warning = text; }});
  EXPECT_STREQ(program.parts()[0].weight_info(0).layout, "file");
  EXPECT_THAT(warning, HasSubstr("68,719,476,736,000 bytes"));
}

TEST(Program, BadIndicesAndSizesAreRefusedBeforeAnyKernelRuns) {
  for (const char* name : {"cpu", "reference"}) {
    for (const int32_t row : {-1, 4}) {
      Sample test;
      const ir::Value table = test.weight(format::f32, {4, 8});
      test.outputs = {gather(table, test.indices({0, row}))};
      EXPECT_THAT(failure_of(Code::invalid_argument, [&] { test.run(open_device(name)); }),
                  HasSubstr(fmt::format("index {} is not below 4", row)));
      Instance instance(test.compile(open_device(name)), std::vector<int64_t>{2}, 1);
      const auto run = [&] {
        instance.run(std::vector<int64_t>{3}, std::vector<const void*>(1), std::vector<void*>(1));
      };
      EXPECT_THAT(failure_of(Code::invalid_argument, run), HasSubstr("is 3: this instance takes 0 to 2"));
    }
  }
}

TEST(Program, AnInputTooShortForItsWindowIsRefused) {
  Sample test;
  test.outputs = {apply(ir::Windows{{{5}}}, test.input({2, 3}))};
  EXPECT_THAT(failure_of(Code::invalid_argument, [&] { test.run(open_device("cpu")); }),
              HasSubstr("is 2, too few for"));
}

TEST(Program, APageOutsideTheCacheIsRefused) {
  const auto attempt = [](int32_t slot, int32_t position, int32_t page) {
    Sample test;
    const ir::Value x = test.input({1, 1, 4});
    const ir::Value cache =
        apply(ir::KvWrite{}, test.builder.add(ir::KvCache{{2, 1, 4}}), x, x, test.indices({slot}));
    test.outputs = {
        apply(ir::Attention{}, x, cache, test.indices({position}), test.indices({0}), test.indices({page}))};
    return failure_of(Code::invalid_argument, [&] { test.run(open_device("cpu")); });
  };
  EXPECT_THAT(attempt(128, 0, 0), HasSubstr("index 128 is not below 128"));
  EXPECT_THAT(attempt(0, 64, 0), HasSubstr("index 1 is not below 1"));
  EXPECT_THAT(attempt(0, 0, 2), HasSubstr("index 2 is not below 2"));
}

}  // namespace
}  // namespace quern
