// The graph API, through its public headers alone. test_graph_ops.py holds each op's values to PyTorch.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <random>
#include <type_traits>

// As windows.h has them.
// NOLINTBEGIN(readability-identifier-naming)
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
// NOLINTEND(readability-identifier-naming)
#include <quern/graph.hpp>
#undef min
#undef max

namespace {

using namespace quern;
using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Optional;
using testing::Pointwise;
using Floats = std::vector<float>;

// Only a graph makes its values and symbolic extents.
static_assert(!std::is_constructible_v<Value, std::shared_ptr<quern_graph>, quern_value>);
static_assert(!std::is_constructible_v<Dim, std::shared_ptr<quern_graph>, quern_extent>);

std::string refusal_of(const std::function<void()>& action, quern_status status = QUERN_INVALID_ARGUMENT) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

// Runs a graph of one input, with this as its one output.
Floats result_of(Graph graph, const Value& output, const Floats& input, const std::string& device = "cpu",
                 quern_switch repack = QUERN_ON) {
  graph.output(output);
  const Program program(Runtime({.cpu_repack = repack}), graph, device, 2);
  EXPECT_THAT(program.warnings(), ElementsAre());
  const std::vector<int64_t> shape = program.output_shape(0, {});
  Floats result(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  Instance(program, {}, 2).run({}, {input}, {result});
  return result;
}

// Weights are whole numbers from -8 to 7, and inputs are too, with a 127 in each block of 32. So no format
// and no kernel rounds anything, and products are exact.
class WeightViews : public testing::TestWithParam<std::tuple<std::string, std::string, quern_switch>> {
 protected:
  static constexpr int64_t rows = 70, columns = 128;

  WeightViews() : stored(rows * columns) {
    for (float& value : stored) value = static_cast<float>(random() % 16) - 8;
  }

  const std::string& type() const { return std::get<0>(GetParam()); }

  Value weight() {
    std::vector<uint8_t> bytes;
    const auto add_half = [&](float value) {
      const auto bits = std::bit_cast<uint32_t>(value);
      const uint32_t half = value == 0 ? 0 : (bits >> 16 & 0x8000) | (((bits >> 13) & 0x3FFFF) - (112 << 10));
      bytes.insert(bytes.end(), {static_cast<uint8_t>(half), static_cast<uint8_t>(half >> 8)});
    };
    if (type() == "F16") std::ranges::for_each(stored, add_half);
    for (size_t block = 0; type() == "Q4_0" && block < stored.size(); block += 32) {
      add_half(1);
      for (size_t at = block; at < block + 16; ++at) {
        bytes.push_back(static_cast<uint8_t>(stored[at] + 8 + 16 * (stored[at + 16] + 8)));
      }
    }
    return graph.weight("proj.weight", {rows, columns}, type(), bytes.data(), bytes.size());
  }

  Value input(const Shape& shape) {
    size_t count = 1;
    for (const Dim& dim : shape) count *= dim.constant();
    for (size_t at = 0; at < count; ++at)
      x.push_back(at % 32 == 0 ? 127 : static_cast<float>(random() % 16) - 8);
    return graph.input("x", shape);
  }

  // The product of every `step`th row of the input with a weight whose values are element(row, column).
  void expect_product(const Value& rows_in, const Value& matrix,
                      const std::function<float(int64_t, int64_t)>& element, int64_t step = 1) {
    const int64_t length = matrix.dim(1).constant();
    Floats expected;
    for (int64_t first = 0; first < std::ssize(x); first += step * length) {
      for (int64_t row = 0; row < matrix.dim(0).constant(); ++row) {
        float& total = expected.emplace_back();
        for (int64_t column = 0; column < length; ++column) total += x[first + column] * element(row, column);
      }
    }
    EXPECT_EQ(result_of(graph, linear(rows_in, matrix), x, std::get<1>(GetParam()), std::get<2>(GetParam())),
              expected);
  }

  float at(int64_t row, int64_t column) const { return stored[row * columns + column]; }

  std::minstd_rand random{7};
  Floats stored, x;
  Graph graph{"encoder"};
};

INSTANTIATE_TEST_SUITE_P(Formats, WeightViews,
                         testing::Combine(testing::Values("Q4_0", "F16"), testing::Values("cpu", "reference"),
                                          testing::Values(QUERN_ON, QUERN_OFF)));

TEST_P(WeightViews, RowSlice) {
  expect_product(input({5, columns}), slice(weight(), 0, 2, 31),
                 [&](auto r, auto c) { return at(2 + r, c); });
}

TEST_P(WeightViews, RowSliceWithEveryOtherRowOfTheInput) {
  expect_product(
      slice_from(input({9, columns}), 0, 0, 2), slice(weight(), 0, 2, 31),
      [&](auto r, auto c) { return at(2 + r, c); }, 2);
}

TEST_P(WeightViews, RowSliceWithThreeAxesOfInput) {
  expect_product(input({2, 3, columns}), slice(weight(), 0, 2, 31),
                 [&](auto r, auto c) { return at(2 + r, c); });
}

TEST_P(WeightViews, SteppedRowsOfWholeBlocksOfColumns) {
  expect_product(input({1, 64}), slice_from(slice(weight(), 1, 32, 64), 0, 1, 3),
                 [&](auto r, auto c) { return at(1 + 3 * r, 32 + c); });
}

TEST_P(WeightViews, BlocksChangePlaces) {
  const Value moved = reshape(transpose(reshape(weight(), {rows, 2, 64}), {1, 0, 2}), {-1, 64});
  expect_product(input({3, 64}), moved, [&](auto r, auto c) { return at(r % rows, r / rows * 64 + c); });
}

TEST_P(WeightViews, OneWeightIsWholeSlicedAndDecoded) {
  const Value whole = weight();
  const Value in = input({1, columns});
  const Value difference = slice(linear(in, whole), 1, 2, 31) - linear(in, slice(whole, 0, 2, 31));
  const Floats got = result_of(graph, reduce_sum(difference * difference) + slice(whole, 0, 3, 1), x,
                               std::get<1>(GetParam()), std::get<2>(GetParam()));
  EXPECT_EQ(got, Floats(&stored[3 * columns], &stored[4 * columns]));
}

TEST_P(WeightViews, OnlyFloatsCanBeCutAnywhere) {
  const Value whole = weight();
  if (type() == "F16") {
    expect_product(input({3, 23}), slice(transpose(whole, {1, 0}), 1, 5, 23, 2),
                   [&](auto r, auto c) { return at(5 + 2 * c, r); });
    return;
  }
  const auto names = [](const char* op) {
    return AllOf(HasSubstr("\"encoder\""), HasSubstr(op), HasSubstr("inside a block of proj.weight"));
  };
  EXPECT_THAT(refusal_of([&] { slice(whole, 1, 16, 32); }), names("slice"));
  EXPECT_THAT(refusal_of([&] { slice(whole, 1, 0, 48); }), names("slice"));
  EXPECT_THAT(refusal_of([&] { slice(whole, 1, 0, 32, 2); }), names("slice"));
  EXPECT_THAT(refusal_of([&] { transpose(whole, {1, 0}); }), names("transpose"));
  EXPECT_THAT(refusal_of([&] { reshape(whole, {-1, 16}); }), names("reshape"));
  expect_product(input({2, columns}), whole, [&](auto r, auto c) { return at(r, c); });  // it is unharmed
}

TEST(GraphApi, ExtentsFollowTheirSymbol) {
  Graph graph("g");
  const Dim n = graph.symbol("n");
  const Value x = graph.input("x", {n, 12});
  EXPECT_EQ(max_pool(x, Window{3}.stride(2).padding(1)).shape(), (Shape{(n - 1) / 2 + 1, 12}));
  EXPECT_EQ(reshape(x, {-1, 4}).shape(), (Shape{3 * n, 4}));
  EXPECT_EQ(reshape(x, {n * 2, -1, 2}).shape(), (Shape{n * 2, 3, 2}));
  EXPECT_NE(n + 1, n);
  EXPECT_EQ((Dim(3) - 4) / 2 + 5, 4);
  EXPECT_THAT(refusal_of([&] { reshape(x, {-1, 5}); }), HasSubstr("reshape"));
  EXPECT_THAT(refusal_of([&] { reshape(x, {-1, -1}); }), HasSubstr("-1"));
  EXPECT_THAT(refusal_of([&] { graph.input("y", {2, n}); }), HasSubstr("outermost"));
  refusal_of([&] { n.constant(); });
  refusal_of([&] { n / 0; });
  refusal_of([&] { x.dim(2); });

  Graph other("other");
  EXPECT_THAT(refusal_of([&] { other.input("x", {n}); }), HasSubstr("another graph"));
  EXPECT_THAT(refusal_of([&] { other.input("x", {12}) + x; }), HasSubstr("another graph"));
}

// The values of the ops have their own tests. This one holds each helper to the op that it stands for.
TEST(GraphApi, HelpersAddTheirOps) {
  Graph graph("g");
  Floats numbers(288);
  std::ranges::generate(numbers, [at = 0.0F]() mutable { return 1.5F + std::sin(++at); });
  const Value x = graph.input("x", {6, 12, 4});
  const Value gain = graph.constant({1, 2, 3, 4});
  const Value bias = -gain;
  const Value kernel = graph.weight("kernel", {4, 2, 2, 3}, Floats(numbers.begin(), numbers.begin() + 48));
  const Value matrix = reshape(kernel, {12, 4});
  const Value picks = top_k(reshape(slice(x, 1, 0, 1), {6, 4}), 2);
  const Value two = graph.constant({2});
  const Window window = Window{2, 3}.stride({3, 2}).padding_before({1, 0}).padding_after({0, 1}).dilation(2);
  const std::vector<std::pair<Value, Value>> pairs = {
      {2 / x - 2, op("binary.subtract", {op("binary.divide", {two, x}), two})},
      {maximum(x, 2) * minimum(2, x), x * 2},
      {exp(rsqrt(x)), op("unary.exp", {op("unary.rsqrt", {x})})},
      {log(exp(x)), x},
      {sqrt(x * x), abs(-x)},
      {sin(x), op("unary.sin", {x})},
      {silu(x), x * sigmoid(x)},
      {tanh(x), 2 * sigmoid(2 * x) - 1},
      {hard_swish(x), x * hard_sigmoid(x)},
      {gelu_tanh(x), op("unary.gelu_tanh", {x})},
      {reduce_mean(x, 1) * 12, reduce_sum(x, 1)},
      {concat({reduce_max(x), reduce_max(x)}),
       op("concat", {op("reduce.max", {x}, {2}), reduce_max(x)}, {2})},
      {rms_norm(x, gain, 0.5F), op("rms_norm", {x, gain}, {0.5})},
      {group_norm(x, 2, gain, bias, 0.5F, 2), op("group_norm", {x, gain, bias}, {2, 0.5, 2})},
      {slice_from(x, 1, 3, 2), op("slice", {x}, {1, 3, 5, 2})},
      {max_pool(x, Window{3, 3}.padding({1, 0})), op("pool.max", {x}, {3, 1, 1, 1, 1, 3, 1, 0, 0, 1})},
      {conv(x, kernel, window, 2), op("conv", {x, kernel}, {2, 3, 1, 0, 2, 3, 2, 0, 1, 2, 2})},
      {conv_transpose(x, kernel, window.output_padding({1, 0}), 2),
       op("conv_transpose", {x, kernel}, {2, 3, 1, -1, 2, 3, 2, 0, 1, 2, 2})},
      {mean_pool(x, Window{3}), op("pool.mean", {x}, {3, 1, 0, 0, 1})},
      {max_pool(x, Window{3}), op("pool.max", {x}, {3, 1, 0, 0, 1})},
      {attention(x, x, x, Mask::causal), op("full_attention", {x, x, x}, {0.5, 1})},
      {attention(x, x, x), op("full_attention", {x, x, x}, {0.5, 0})},
      {gather(matrix, picks), op("gather", {matrix, picks})},
      {take(reshape(x, {6, 48}), picks), op("take", {reshape(x, {6, 48}), picks})},
      {expert_linear(slice(x, 1, 0, 2), reshape(kernel, {4, 3, 4}), picks),
       op("expert_matmul", {slice(x, 1, 0, 2), reshape(kernel, {4, 3, 4}), picks})},
      {rope(x, rotations(graph.input("positions", {6}, QUERN_INPUT_INDICES), {0, 0})), x},
  };
  std::vector<Floats> results;
  for (const auto& [helper, expected] : pairs) {
    ASSERT_EQ(helper.shape(), expected.shape());
    for (const Value& value : {helper, expected}) {
      graph.output(value);
      results.emplace_back(reshape(value, {-1}).dim(0).constant());
    }
  }
  Instance(Program(Runtime(), graph, "reference"))
      .run({}, {numbers, std::vector<int32_t>(6, 1)}, {results.begin(), results.end()});
  for (size_t pair = 0; pair < pairs.size(); ++pair) {
    EXPECT_THAT(results[2 * pair], Pointwise(FloatNear(1e-5), results[2 * pair + 1])) << pair;
  }
}

TEST(GraphApi, BadOpsAreRefusedWithTheGraphsName) {
  Graph graph("vocoder");
  const Value x = graph.input("x", {8, 4});
  const Value kernel = graph.weight("up.weight", {4, 4, 3}, Floats(48));
  const auto expect = [](const char* words, const std::function<void()>& action) {
    EXPECT_THAT(refusal_of(action), AllOf(HasSubstr("graph \"vocoder\""), HasSubstr(words)));
  };
  expect("unary.silu", [&] { op("silu", {x}); });
  expect("no such op", [&] { op("reshape", {x}); });
  expect("1 attributes", [&] { op("softmax", {x}, {1}); });
  expect("0 attributes", [&] { op("top_k", {x}); });
  expect("4 attributes", [&] { op("pool.max", {x}, {3, 1, 0, 0}); });
  for (const double count : {1.5, 1e300, double{NAN}})
    expect("whole number", [&] { op("top_k", {x}, {count}); });
  expect("whole number", [&] { op("full_attention", {x, x, x}, {1, 256}); });
  expect("no such axis", [&] { reduce_sum(x, -3); });
  expect("operand", [&] { op("binary.add", {x}); });
  expect("floats[8, 4]", [&] { x + graph.constant({1, 2, 3}); });
  expect("up.weight", [&] { conv(x, kernel, Window{5}); });
  expect("groups", [&] { conv(x, kernel, Window{3}, 0); });
  expect("groups", [&] { conv_transpose(x, kernel, Window{3}, 0); });
  expect("groups", [&] { conv(x, graph.weight("odd", {6, 3}, Floats(18)), Window{3}, 4); });
  expect("for each tap", [&] { conv(x, graph.weight("long", {4, 5}, Floats(20)), Window{3}, 4); });
  const Value row = graph.constant(Floats(4));
  for (const int axes : {0, 2}) expect("spatial axes", [&] { group_norm(x, 2, row, row, 0.5F, axes); });
  EXPECT_THAT(refusal_of([&] { slice(x, 0, 2, 0); }), HasSubstr("slice_from"));
  expect("already", [&] { graph.weight("up.weight", {1}, Floats(1)); });
  expect("takes 16 bytes, not 12", [&] { graph.weight("short", {4}, Floats(3)); });
  expect("cache", [&] { graph.output(graph.kv_cache(1, 1, 8)); });
  expect("no outputs", [&] { const Program program(Runtime(), graph); });
  EXPECT_THAT(refusal_of([&] { graph.weight("w", {1}, "F8", "", 1); }, QUERN_UNSUPPORTED), HasSubstr("Q4_K"));
  EXPECT_THAT(refusal_of([&] { graph.weight("w", {1}); }, QUERN_NOT_FOUND), HasSubstr("without tensors"));
  EXPECT_EQ(result_of(graph, x + 1, Floats(32, 2)), Floats(32, 3));
}

class SmallGraph : public testing::Test {
 protected:
  SmallGraph() {
    const Value picked = gather(weight, graph.input("ids", {graph.symbol("tokens")}, QUERN_INPUT_INDICES));
    graph.output(linear(picked, weight) + graph.input("bias", {2}));
  }

  Runtime runtime;
  Graph graph{"small"};
  Value weight = graph.weight("table", {2, 2}, {1, 2, 3, 4});
  std::vector<int32_t> ids = {1, 0};
  Floats bias = {0, 100}, out = Floats(4), right = {11, 125, 5, 111};
};

TEST_F(SmallGraph, ADeviceAnswersBeforeAnythingIsCompiled) {
  const std::optional<std::string> reason = graph.why_unsupported(runtime, "cpu");
  const std::string layout = graph.layout(weight, runtime, "cpu");
  const std::string plan = graph.plan(runtime, {3000}, "cpu");
  EXPECT_EQ(reason, std::nullopt);
  EXPECT_NE(layout, graph.layout(weight, Runtime({.cpu_repack = QUERN_OFF}), "cpu"));
  EXPECT_THAT(plan, AllOf(HasSubstr(R"("layout":")" + layout), HasSubstr(R"("bound":3000)")));
  refusal_of([&] { graph.why_unsupported(runtime, "none"); }, QUERN_DEVICE_ERROR);
  refusal_of([&] { graph.layout(graph.constant({1}), runtime); });
  refusal_of([&] { graph.layout(graph.weight("unused", {1}, Floats(1)), runtime); }, QUERN_NOT_FOUND);
}

TEST_F(SmallGraph, AnOpThatADeviceLacksHasAReasonAndAWarning) {
  setenv("QUERN_DISABLE", "gather", 1);
  const Runtime lacking;
  unsetenv("QUERN_DISABLE");
  EXPECT_THAT(graph.why_unsupported(lacking, "cpu"),
              Optional(AllOf(HasSubstr("gather"), HasSubstr("switched off"))));
  const Program program(lacking, graph, "cpu");
  EXPECT_THAT(program.warnings(), ElementsAre(HasSubstr("gather runs on reference and not on cpu")));
  Instance(program, {2}).run({2}, {ids, bias}, {out});
  EXPECT_EQ(out, right);
}

TEST_F(SmallGraph, ARunChecksItsArraysFirst) {
  const Program program(runtime, graph);
  Instance instance(program, {3});
  const auto expect = [&](const char* words, const std::vector<int64_t>& sizes,
                          const std::vector<Input>& inputs, const std::vector<Output>& outputs) {
    EXPECT_THAT(refusal_of([&] { instance.run(sizes, inputs, outputs); }), HasSubstr(words));
    EXPECT_EQ(out, Floats(4));
  };
  Floats roomy(8, -1);
  expect("1 symbols, not 0", {}, {ids, bias}, {out});
  expect("2 inputs, not 1", {2}, {ids}, {out});
  expect("1 outputs, not 2", {2}, {ids, bias}, {out, roomy});
  expect("tokens is -1", {-1}, {ids, bias}, {out});
  expect("a size is 0 to", {INT64_MAX}, {ids, bias}, {out});
  expect("tokens is 4", {4}, {std::vector<int32_t>(4), bias}, {roomy});
  expect("has 1 elements at these sizes, and its array has 2", {1}, {ids, bias}, {out});
  expect("has 4 elements at these sizes, and its array has 3", {2}, {ids, bias}, {{out.data(), 3}});
  expect("needs an array of indices", {2}, {bias, bias}, {out});
  expect("overlaps", {2}, {ids, {&out[2], 2}}, {out});
  expect("index 2 is not below 2", {2}, {std::vector<int32_t>{0, 2}, bias}, {out});
  instance.run({0}, {std::vector<int32_t>(), bias}, {{out.data(), 0}});
  instance.run({2}, {ids, bias}, {roomy});
  EXPECT_THAT(roomy, ElementsAre(11, 125, 5, 111, -1, -1, -1, -1));
  refusal_of([&] { const Instance unbounded(program); });
  refusal_of([&] { program.output_shape(1, {2}); });
}

TEST_F(SmallGraph, NullsAndBadIdsAreErrors) {
  const auto refused = [](auto function, auto... args) {
    quern_error* error = nullptr;
    EXPECT_EQ(function(args..., &error), QUERN_INVALID_ARGUMENT);
    EXPECT_THAT(quern_error_message(error),
                testing::ContainsRegex("NULL|not an earlier value|no weight|extent|kind"));
    quern_error_free(error);
    EXPECT_EQ(function(args..., nullptr), QUERN_INVALID_ARGUMENT);
  };
  const Program compiled(runtime, graph);
  const Instance running(compiled, {2});
  quern_graph* const g = graph.handle();
  quern_tensors* tensors = nullptr;
  quern_graph* new_graph = nullptr;
  quern_program* program = nullptr;
  quern_instance* instance = nullptr;
  quern_value value = 0;
  std::array<int64_t, QUERN_MAX_RANK> room = {2};
  int64_t* const shape = room.data();
  size_t rank = 0;
  char* text = nullptr;
  double* numbers = nullptr;
  const std::array<quern_input, 2> inputs = {Input(ids), Input(bias)};
  const quern_output output = Output(out);

  refused(quern_tensors_open, nullptr, &tensors);
  refused(quern_tensors_describe, nullptr, &text);
  refused(quern_tensors_get_shape, nullptr, "a", shape, &rank);
  refused(quern_tensors_read, nullptr, "a", out.data(), 1);
  refused(quern_tensors_get_numbers, nullptr, "a", &numbers, &rank);
  refused(quern_tensors_get_text, nullptr, "a", &text);
  refused(quern_graph_create, nullptr, nullptr, &new_graph);
  refused(quern_graph_create, "g", nullptr, nullptr);
  refused(quern_graph_symbol, nullptr, "n", shape + 1);
  refused(quern_graph_symbol, g, nullptr, shape + 1);
  refused(quern_graph_extent, g, -5, 1, 0, 1, shape + 1);
  refused(quern_graph_extent, g, 2, INT64_MAX, 0, 1, shape + 1);
  refused(quern_graph_extent, g, 2, 1, 0, 0, shape + 1);
  refused(quern_graph_input, nullptr, "x", QUERN_INPUT_FLOATS, shape, 1, &value);
  refused(quern_graph_input, g, nullptr, QUERN_INPUT_FLOATS, shape, 1, &value);
  refused(quern_graph_input, g, "x", 2, shape, 1, &value);
  refused(quern_graph_input, g, "x", QUERN_INPUT_FLOATS, nullptr, 1, &value);
  refused(quern_graph_input, g, "x", QUERN_INPUT_FLOATS, shape, 1, nullptr);
  refused(quern_graph_weight, g, nullptr, shape, 1, &value);
  refused(quern_graph_weight_from_memory, g, "w", nullptr, shape, 1, out.data(), 8, &value);
  refused(quern_graph_weight_from_memory, g, "w", "F32", shape, 1, nullptr, 8, &value);
  refused(quern_graph_constant, g, nullptr, 1, &value);
  refused(quern_graph_kv_cache, g, 0, 1, 1, &value);
  refused(quern_graph_op, g, nullptr, nullptr, 0, nullptr, 0, &value);
  refused(quern_graph_op, g, "softmax", nullptr, 1, nullptr, 0, &value);
  refused(quern_graph_op, g, "constant", nullptr, 0, nullptr, 1, &value);
  EXPECT_EQ(value, -1);
  for (const quern_value bad : {-1, 1000, INT32_MIN}) {
    refused(quern_graph_op, g, "softmax", &bad, 1, nullptr, 0, &value);
    refused(quern_graph_reshape, g, bad, shape, 1, &value);
    refused(quern_graph_output, g, bad);
    refused(quern_graph_get_shape, g, bad, shape, &rank);
    refused(quern_graph_get_layout, runtime.handle(), g, nullptr, bad, &text);
  }
  refused(quern_graph_get_shape, g, 0, nullptr, &rank);
  refused(quern_graph_check_device, nullptr, g, nullptr);
  refused(quern_graph_check_device, runtime.handle(), nullptr, nullptr);
  refused(quern_graph_plan, runtime.handle(), nullptr, nullptr, nullptr, &text);
  refused(quern_program_compile, nullptr, g, nullptr, &program);
  refused(quern_program_compile, runtime.handle(), nullptr, nullptr, &program);
  refused(quern_program_get_output_shape, compiled.handle(), 0, nullptr, 1, shape, &rank);
  refused(quern_instance_create, nullptr, nullptr, &instance);
  refused(quern_instance_run, nullptr, shape, 1, inputs.data(), 2, &output, 1);
  refused(quern_instance_run, running.handle(), nullptr, 1, inputs.data(), 2, &output, 1);
  refused(quern_instance_run, running.handle(), shape, 1, nullptr, 2, &output, 1);
  refused(quern_instance_run, running.handle(), shape, 1, inputs.data(), 2, nullptr, 1);
  quern_tensors_free(nullptr);
  quern_graph_free(nullptr);
  quern_program_free(nullptr);
  quern_instance_free(nullptr);
}

}  // namespace
