// A test that runs once for each CPU variant: natively where the processor can, and otherwise through SIMDe.
#pragma once

#include "base/processor.h"
#include "support/graph_runner.h"

namespace quern {

class CpuVariantTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& variant = GetParam();
    const bool forced = variant.ends_with("_emulated");
    options_.cpu_variant = variant.substr(0, variant.find('_'));
    for (const CpuVariant& known : cpu_variants()) {
      if (known.name != options_.cpu_variant || (known.obstacle.empty() && !forced)) continue;
      options_.backend_path = {Path(QUERN_TEST_PLUGINS) / known.name};
      if (!exists(options_.backend_path[0])) GTEST_SKIP() << "this build has no emulated " << known.name;
    }
    ASSERT_EQ(cpu().info().variant, options_.cpu_variant);
  }

  Target cpu(bool repack = true) const {
    RuntimeOptions options = options_;
    options.cpu_repack = repack;
    return open_device("cpu", options);
  }

  // The CPU is close to the reference, and gives the same bits with other threads and with unpacked weights.
  Outputs expect_right(const Case& test, double tolerance) const {
    const Outputs expected = test.run(open_device("reference"));
    Outputs actual = test.run(cpu());
    for (size_t output = 0; output < expected.size(); ++output) {
      EXPECT_LE(largest_error(actual[output], expected[output]), tolerance) << "output " << output;
    }
    EXPECT_TRUE(test.run(cpu(false), 3) == actual) << "three threads on unpacked weights give other bits";
    return actual;
  }

 private:
  RuntimeOptions options_;
};

// One variant is always emulated, so that emulation is known to work on processors that do not need it.
inline std::vector<std::string> variants_to_test() {
#ifdef __x86_64__
  if (cpu_variants()[0].obstacle.empty()) return {"baseline", "avx2", "avxvnni", "avx512", "avx512_emulated"};
  return {"baseline", "avx2", "avxvnni", "avx512"};
#else
  return {"baseline"};
#endif
}

#define QUERN_FOR_EACH_VARIANT(suite)                                      \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(variants_to_test()), \
                           [](const auto& test) { return test.param; })

}  // namespace quern
