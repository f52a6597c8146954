#include "backends/cpu_variant.h"

namespace quern {
namespace {

using CpuRows = CpuVariantTest;
QUERN_FOR_EACH_VARIANT(CpuRows);

TEST_P(CpuRows, NormsAndSoftmaxAtAnyLength) {
  for (const int64_t length : {1, 15, 33, 1023, 1024, 1025, 4097, 151936}) {
    SCOPED_TRACE(length);
    Case test;
    const ir::Value x = test.input({length > 5000 ? 1 : 3, length}, 8);
    const ir::Value gain = test.input({length});
    const ir::Value bias = test.input({length});
    test.outputs = {apply(ir::RmsNorm{1e-5F}, x, gain), apply(ir::LayerNorm{1e-5F}, x + 3.0F, gain, bias),
                    softmax(x)};
    expect_right(test, 1e-5);
  }
}

TEST_P(CpuRows, ElementwiseOpsAndBroadcasts) {
  Case test;
  const ir::Value x = test.input({5, 3, 37}, 4);
  const ir::Value y = test.input({5, 3, 37});
  const ir::Value row = test.input({37});
  test.outputs = {silu(x),
                  gelu_tanh(x),
                  exp(x),
                  rsqrt(x * x + 0.5F),
                  x - y,
                  x * row,
                  x / exp(max(y)),
                  sum(x),
                  x / 3.0F,
                  row + row,
                  slice(x, 3, 33),
                  x,
                  reshape(y, {test.symbol(5), 111})};
  expect_right(test, 2e-6);
}

TEST_P(CpuRows, ActivationsStayFiniteFarOut) {
  for (const float value : {-1e5F, -200.0F, -88.0F, -20.0F, 0.0F, 20.0F, 88.0F, 1e5F}) {
    Case test;
    const ir::Value x = test.input({2}, {value, 1.0F});
    test.outputs = {silu(x), gelu_tanh(x), softmax(x)};
    expect_right(test, 2e-6);
  }
}

TEST_P(CpuRows, RopeTurnsWholeAndPartialHeads) {
  for (const int64_t pairs : {1, 9, 20}) {
    Case test;
    const ir::Value x = test.input({4, 3, 40});
    test.outputs = {
        rope(x, apply(ir::Rotations{test.random.floats(pairs)}, test.indices({0, 1, 77, 131071})))};
    expect_right(test, 1e-6);
  }
}

TEST_P(CpuRows, GatherOfManyRows) {
  Case test;
  std::vector<int32_t> rows(66000);
  for (int32_t& row : rows) row = static_cast<int32_t>(test.random.below(50));
  const ir::Value table = test.input({50, 3});
  test.outputs = {gather(table, test.indices(rows))};
  expect_right(test, 0);
}

// Random graphs try fusion, scheduling and the reuse of memory in shapes that no model has.
TEST_P(CpuRows, RandomGraphs) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Case test(seed);
    const ir::Value weights[] = {test.weight(format::f16, 48, 48), test.weight(format::f32, 48, 48)};
    const ir::Value row = test.input({48});
    std::vector<ir::Value> values = {test.input({seed % 4 == 0 ? 200 : seed % 4, 48})};
    const auto recent = [&] {
      return values.end()[-1 - test.random.below(std::min<int64_t>(4, std::ssize(values)))];
    };
    for (int node = 0; node < 30; ++node) {
      const ir::Value a = recent();
      const ir::Value b = recent();
      switch (test.random.below(8)) {
        case 0: values.push_back(a + b); break;
        case 1: values.push_back(softmax(b) * a); break;
        case 2: values.push_back(silu(a)); break;
        case 3: values.push_back(a + row); break;
        case 4: values.push_back(apply(ir::RmsNorm{0.1F}, a, row)); break;
        case 5: values.push_back(reshape(a, a.type().shape)); break;
        default: values.push_back(matmul(a, weights[test.random.below(2)]));
      }
    }
    test.outputs = {values.back(), values[20], values[10]};
    expect_right(test, 2e-5);
  }
}

}  // namespace
}  // namespace quern
