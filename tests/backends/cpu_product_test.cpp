#include "backends/cpu_variant.h"

namespace quern {
namespace {

using CpuProduct = CpuVariantTest;
QUERN_FOR_EACH_VARIANT(CpuProduct);

// Inputs are exact in 8 bits, which leaves only the rounding of float sums.
constexpr double tolerance = 1e-5;

TEST_P(CpuProduct, EveryFormatAtOddSizes) {
  struct Size {
    int64_t rows, columns, tokens;
  };
  for (const Format* format : format::all) {
    for (const Size size :
         {Size{62, 256, 1}, {64, 256, 4}, {62, 33, 33}, {1, 1, 2}, {35, 1100, 1}, {35, 545, 15}}) {
      const int64_t columns = round_up(size.columns, format->block_values);
      SCOPED_TRACE(fmt::format("{} {}x{}, {} tokens", format->name, size.rows, columns, size.tokens));
      Case test;
      const ir::Value x = test.input({size.tokens, columns});
      test.outputs = {matmul(x, test.weight(*format, size.rows, columns))};
      expect_right(test, tolerance);
    }
  }
}

TEST_P(CpuProduct, SeveralGroupsOfTokensAndPassesOfRows) {
  for (const Format* format : {&format::q4_0, &format::f16}) {
    Case test;
    const ir::Value x = test.input({271, 32});
    test.outputs = {matmul(x, test.weight(*format, 170, 32))};
    expect_right(test, tolerance);
  }
}

// These make 16-bit sums as large as they can be.
TEST_P(CpuProduct, ExtremeCodesAndHugeActivations) {
  for (const Format* format : format::all) {
    for (const uint8_t fill : {0x00, 0x7F, 0x80, 0xFF}) {
      for (const int64_t tokens : {1, 2}) {
        SCOPED_TRACE(fmt::format("{} filled with {:#x}, {} tokens", format->name, fill, tokens));
        Case test;
        std::vector<float> values(256, 1e5F);
        values.resize(tokens * 256, -1e5F);
        const ir::Value x = test.input({tokens, 256}, values);
        test.outputs = {matmul(x, test.weight(*format, 32, 256, fill))};
        expect_right(test, tolerance);
      }
    }
  }
}

TEST_P(CpuProduct, ARowDoesNotDependOnItsBatch) {
  for (const Format* format : format::all) {
    const std::vector<float> values = Random(5).floats(19 * 768);
    const auto last_row = [&](int64_t tokens) {
      Case test;
      const ir::Value x = test.input({tokens, 768}, {values.end() - tokens * 768, values.end()});
      test.outputs = {matmul(x, test.weight(*format, 32, 768))};
      const std::vector<float> result = test.run(cpu())[0];
      return std::vector(result.end() - 32, result.end());
    };
    EXPECT_EQ(last_row(1), last_row(19)) << format->name;
  }
}

TEST_P(CpuProduct, FusedFormsMatchTheirParts) {
  for (const int64_t tokens : {1, 9}) {
    Case test;
    const ir::Value x = test.input({tokens, 2, 256});
    const ir::Value bias = test.input({70});
    const ir::Value residual = test.input({tokens, 2, 70});
    const auto product = [&](const Format& format) { return matmul(x, test.weight(format, 70, 256)); };
    const ir::Value read_twice = product(format::q5_0);
    test.outputs = {residual + (product(format::q4_k) + bias),
                    gelu_tanh(product(format::bf16) + bias),
                    silu(product(format::q6_k)) * product(format::f16) + residual,
                    product(format::q8_0) * product(format::q4_1),
                    silu(product(format::q8_0) + residual) + bias,
                    silu(read_twice) * read_twice,
                    read_twice};
    expect_right(test, tolerance);
  }
}

// A product or a norm quantises its own result for the next product. A reshape makes a separate step do it.
TEST_P(CpuProduct, QuantisingInTheProducerChangesNothing) {
  for (const int64_t tokens : {1, 11}) {
    const auto result = [&](bool apart) {
      Case test;
      const auto pass = [&](ir::Value v) { return apart ? reshape(v, v.type().shape) : v; };
      const ir::Value x = test.input({tokens, 64});
      const ir::Value normed = pass(apply(ir::RmsNorm{1e-5F}, x, test.input({64})));
      const ir::Value hidden = pass(silu(matmul(normed, test.weight(format::q8_0, 576, 64))));
      test.outputs = {matmul(hidden, test.weight(format::q4_0, 16, 576))};
      return expect_right(test, 0.02);  // two roundings to 8 bits
    };
    EXPECT_EQ(result(false), result(true));
  }
}

TEST_P(CpuProduct, ZerosStayZeroAndNanIsNotHidden) {
  Case test;
  std::vector<float> values(2 * 64);
  values[100] = NAN;
  const ir::Value x = test.input({2, 64}, values);
  test.outputs = {matmul(x, test.weight(format::q4_0, 1, 64))};
  const std::vector<float> result = test.run(cpu())[0];
  EXPECT_EQ(result[0], 0);
  EXPECT_TRUE(std::isnan(result[1]));
}

TEST_P(CpuProduct, PackedRowsAreGatheredExactly) {
  for (const Format* format : format::all) {
    SCOPED_TRACE(format->name);
    Case test;
    const ir::Value table = test.weight(*format, 37, 256);
    test.outputs = {gather(table, test.indices({36, 0, 31, 32, 7, 7, 17})),
                    matmul(test.input({0, 256}, std::vector<float>()), table)};
    expect_right(test, 0);
  }
}

}  // namespace
}  // namespace quern
