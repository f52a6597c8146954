// Each CPU variant: natively where the processor can, and otherwise through SIMDe. Beyond the conformance
// suite, the CPU promises the same bits however the work is divided.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/half.h"
#include "base/processor.h"
#include "check/suite.h"
#include "support/graph_runner.h"

namespace quern {
namespace {

class EachCpuVariant : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& variant = GetParam();
    // As in cmake/cpu_variants.cmake.
    const bool is_watched = variant != "baseline" && variant != "avxvnni" && variant != "avx512bw";
    if (std::getenv("QUERN_SANITIZED") != nullptr && !is_watched)
      GTEST_SKIP() << "the sanitizers do not watch " << variant;
    const bool emulated = variant.ends_with("_emulated");
    options_.cpu_variant = variant.substr(0, variant.find('_'));
    for (const auto& known : cpu_variants()) {
      if (known.name != options_.cpu_variant || (known.obstacle.empty() && !emulated)) continue;
      options_.backend_path = {test_plugins() / known.name};
      if (!exists(options_.backend_path[0])) GTEST_SKIP() << "this build has no emulated " << known.name;
    }
    ASSERT_EQ(cpu().info().variant, options_.cpu_variant);
  }

  Target cpu(std::string disable = "") const {
    RuntimeOptions options = options_;
    options.disable = std::move(disable);
    return open_device("cpu", options);
  }

 private:
  RuntimeOptions options_;
};

// One variant is always emulated, so that emulation is known to work on processors that do not need it.
std::vector<std::string> variants_to_test() {
  std::vector<std::string> names;
  for (const CpuVariant& variant : cpu_variants()) {
    names.emplace_back(variant.name);
    if (variant.name == "amx" && variant.obstacle.empty()) names.emplace_back("amx_emulated");
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(, EachCpuVariant, testing::ValuesIn(variants_to_test()),
                         [](const auto& test) { return test.param; });

bool same_bits(const Array& a, const Array& b) {
  return a.size() == b.size() && (a.size() == 0 || std::memcmp(a.data(), b.data(), 4 * a.size()) == 0);
}

// The program's own tests run the suite's thorough form, on the best variant.
TEST_P(EachCpuVariant, PassesTheSuiteWithTheSameBitsForAnyThreadsLayoutAndFusion) {
  const Target reference = open_device("reference");
  const Target usual = cpu();
  const Target plain = cpu("layout.panels,fuse,matmul.row,attention.split");
  for (const Recipe& recipe : all_recipes()) {
    if (recipe.use == Recipe::Use::timed) continue;
    SCOPED_TRACE(recipe.op + ", " + recipe.name);
    const Case test = recipe.make(1);
    const std::vector<Outputs> expected = run_case(test, reference, 1);
    Runner runner(load_program(usual, test.graph, test.weights, 1, {}), test.runs, 1, true);
    const std::vector<Outputs> others = run_case(test, plain, 3);
    for (size_t run = 0; run < test.runs.size(); ++run) {
      const Outputs actual = runner.run(test.runs[run]);
      for (size_t output = 0; output < actual.size(); ++output) {
        const ir::Type& type = test.graph[test.graph.outputs()[output]].type;
        EXPECT_LE(compare(actual[output], expected[run][output], type).error,
                  tolerance_for(1U << QUERN_ROUNDS_INPUT_TO_INT8, test.data));
        EXPECT_TRUE(same_bits(actual[output], others[run][output])) << "output " << output;
      }
    }
  }
}

TEST_P(EachCpuVariant, AProductsRowDoesNotDependOnItsBatch) {
  for (const Format* format : format::all) {
    const std::vector<float> values = Random(5).floats(19 * 768);
    const auto last_row = [&](int64_t tokens) {
      Sample test;
      const ir::Value x = test.input({tokens, 768}, {values.end() - tokens * 768, values.end()});
      test.outputs = {matmul(x, test.weight(*format, {32, 768}))};
      const std::vector<float> result = test.run(cpu());
      return std::vector(result.end() - 32, result.end());
    };
    const std::vector<float> alone = last_row(1);
    for (const int64_t tokens : {7, 12, 19}) EXPECT_EQ(last_row(tokens), alone) << format->name << tokens;
  }
}

TEST_P(EachCpuVariant, ZerosStayZeroAndNanIsNotHidden) {
  Sample test;
  std::vector<float> values(2 * 64);
  values[100] = NAN;
  const ir::Value x = test.input({2, 64}, values);
  test.outputs = {matmul(x, test.weight(format::q4_0, {1, 64}))};
  const std::vector<float> result = test.run(cpu());
  EXPECT_EQ(result[0], 0);
  EXPECT_TRUE(std::isnan(result[1]));
}

// Queries at positions `first` to `end`, of 400 that are cached.
std::vector<float> attend(const Target& target, int64_t window, int32_t first, int32_t end,
                          float value_size = 1) {
  const auto range = [](int32_t from, int32_t to) {
    std::vector<int32_t> numbers(to - from);
    std::iota(numbers.begin(), numbers.end(), from);
    return numbers;
  };
  Sample test;
  const ir::Value cache = test.builder.add(
      ir::KvWrite{},
      {test.builder.add(ir::KvCache{{7, 1, 16}}), test.input({400, 1, 16}, test.random.floats(6400)),
       test.input({400, 1, 16}, test.random.floats(6400, value_size)), test.indices(range(0, 400))});
  const std::vector<float> queries = test.random.floats(400 * 64, 4);
  test.outputs = {
      apply(ir::Attention{0.25F, window},
            test.input({end - first, 4, 16}, {queries.begin() + first * 64, queries.begin() + end * 64}),
            cache, test.indices(range(first, end)), test.indices(std::vector<int32_t>(end - first)),
            test.indices(range(0, 7)))};
  return test.run(target, 2);
}

TEST_P(EachCpuVariant, ATokensAttentionDoesNotDependOnItsBatch) {
  for (const int64_t window : {0, 130}) {
    const std::vector<float> all = attend(cpu(), window, 245, 400);
    for (const int32_t position : {245, 255, 256, 385, 386, 399}) {
      const auto first = all.begin() + (position - 245) * 64;
      EXPECT_EQ(attend(cpu(), window, position, position + 1), std::vector(first, first + 64)) << position;
    }
  }
}

TEST_P(EachCpuVariant, CachedValuesPastF16Saturate) {
  EXPECT_THAT(attend(cpu(), 0, 0, 1, 1e9F), testing::Each(testing::AnyOf(largest_f16, -largest_f16)));
}

}  // namespace
}  // namespace quern
