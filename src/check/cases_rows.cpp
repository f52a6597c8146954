// Ops that work row by row, or that only move numbers.
#include <algorithm>
#include <cmath>

#include "check/suite.h"

namespace quern {
namespace {

using ir::Value;
using Values = Recipe::Values;

// make(builder, x) for a few rows of each length, and a timed case.
void add_for_row_lengths(Suite& suite, const std::function<Value(CaseBuilder&, Value)>& make,
                         float centre = 0) {
  for (const int64_t length : row_lengths) {
    suite.add(fmt::format("rows of {}", length), [=](CaseBuilder& c) {
      const int64_t rows = length > 5000 ? 2 : 3;
      std::vector<float> values = c.random.exact_floats(rows * length, 8);
      for (float& value : values) value += centre;
      return Values{make(c, c.input({rows, length}, values))};
    });
  }
  suite.add("no rows", [=](CaseBuilder& c) { return Values{make(c, c.input({0, 40}))}; });
  suite.add_timed("512 x 4096", [=](CaseBuilder& c) { return Values{make(c, c.input({512, 4096}))}; });
}

}  // namespace

void add_cases(Suite& suite, const ir::Input& /*op*/) {
  suite.add("as an output, twice", [](CaseBuilder& c) {
    const Value x = c.input({3, 5});
    return Values{x, x, c.indices({4, 1})};
  });
}

void add_cases(Suite& suite, const ir::Constant& /*op*/) {
  suite.add("as an output and an operand", [](CaseBuilder& c) {
    const Value row = c.builder.add(ir::Constant{c.random.floats(37)});
    return Values{row, c.input({2, 37}) * row};
  });
}

void add_cases(Suite& suite, const ir::Unary& op) {
  using Function = ir::Unary::Function;
  const bool positive =
      op.function == Function::rsqrt || op.function == Function::sqrt || op.function == Function::log;
  const auto on = [=](CaseBuilder& c, const ir::Shape& shape, float size) {
    std::vector<float> values = c.random.floats(ir::Type{.shape = shape}.elements({}), size);
    for (float& value : values) value = positive ? std::abs(value) + size / 8 : value;
    return apply(op, c.input(shape, values));
  };
  suite.add("odd sizes",
            [=](CaseBuilder& c) { return Values{on(c, {5, 3, 37}, 6), on(c, {1}, 1), on(c, {2, 4097}, 3)}; });
  suite.add("near zero", [=](CaseBuilder& c) { return Values{on(c, {2, 70}, 0.01F)}; });
  suite.add("far out", [=](CaseBuilder& c) {
    Values outputs;
    for (const float value : {-1e5F, -200.0F, -87.0F, -20.0F, 0.0F, 20.0F, 80.0F, 1e5F}) {
      outputs.push_back(apply(op, c.input({2}, {positive ? std::abs(value) : value, 1.0F})));
    }
    return outputs;
  });
  suite.add_timed("512 x 4096", [=](CaseBuilder& c) { return Values{on(c, {512, 4096}, 4)}; });
}

void add_cases(Suite& suite, const ir::Binary& op) {
  const auto on = [=](CaseBuilder& c, const ir::Shape& first, const ir::Shape& second) {
    const Value a = c.input(first);
    std::vector<float> values = c.random.floats(ir::Type{.shape = second}.elements({}));
    for (float& value : values) value += std::copysign(0.25F, value);
    if (second.size() < first.size() || second[0] == 1) {
      return apply(op, a, reshape(c.input({std::ssize(values)}, values), second));
    }
    return apply(op, a, c.input(second, values));
  };
  suite.add("equal shapes",
            [=](CaseBuilder& c) { return Values{on(c, {5, 3, 37}, {5, 3, 37}), on(c, {1025}, {1025})}; });
  suite.add("each broadcast", [=](CaseBuilder& c) {
    Values outputs;
    for (const ir::Shape& second : {ir::Shape{1},
                                    {37},
                                    {2, 37},
                                    {2, 1},
                                    {3, 1, 37},
                                    {5, 1, 1, 37},
                                    {5, 3, 2, 1},
                                    {5, 1, 2, 1},
                                    {1, 3, 1, 1}}) {
      outputs.push_back(on(c, {5, 3, 2, 37}, second));
    }
    return outputs;
  });
  suite.add_timed("512 x 4096", [=](CaseBuilder& c) { return Values{on(c, {512, 4096}, {512, 4096})}; });
}

void add_cases(Suite& suite, const ir::Reduce& op) {
  const auto along = [=](Value x, int64_t axis) { return apply(ir::Reduce{op.function, axis}, x); };
  // Around 2, since a sum that cancels has no digits to judge.
  add_for_row_lengths(suite, [=](CaseBuilder&, Value x) { return along(x, 1); }, 2);
  suite.add("each axis", [=](CaseBuilder& c) {
    const Value x = c.input({5, 3, 7, 37});
    return Values{along(x, 0), along(x, 1), along(x, 2), along(x, 3)};
  });
  suite.add("a long outer axis",
            [=](CaseBuilder& c) { return Values{along(c.input({70000, 3}) + 1.0F, 0)}; });
}

void add_cases(Suite& suite, const ir::TopK& /*op*/) {
  // Exact floats repeat, so every row has ties.
  add_for_row_lengths(
      suite, [](CaseBuilder&, Value x) { return top_k(x, std::min<int64_t>(40, x.type().columns())); });
  suite.add("one, and all", [](CaseBuilder& c) {
    const Value x = c.input({2, 3, 70}, c.random.floats(420));
    return Values{top_k(x, 1), top_k(x, 70)};
  });
  suite.add_large("of a large vocabulary", [](CaseBuilder& c) {
    const int64_t columns = 16 * 8192 + 5;
    return Values{top_k(c.input({2, columns}, c.random.floats(2 * columns)), 128),
                  top_k(c.input({2, columns}), 128)};
  });
  suite.add("infinities and NaN", [](CaseBuilder& c) {
    return Values{top_k(c.input({7}, {-INFINITY, 1, NAN, -INFINITY, INFINITY, NAN, 1}), 6)};
  });
}

void add_cases(Suite& suite, const ir::Take& /*op*/) {
  suite.add("given indices", [](CaseBuilder& c) {
    const Value x = c.input({2, 1025});
    return Values{take(x, c.indices({1024, 0, 0, 7, 512, 33}, 3))};
  });
  suite.add("the top k", [](CaseBuilder& c) {
    const Value x = c.input({3, 2, 100});
    return Values{take(x, top_k(x, 5))};
  });
  suite.add_timed("64 of 512 x 4096", [](CaseBuilder& c) {
    const Value x = c.input({512, 4096});
    return Values{take(x, c.indices(std::vector<int32_t>(512 * 64, 77), 64))};
  });
}

void add_cases(Suite& suite, const ir::Reshape& /*op*/) {
  suite.add("merging and splitting a symbolic axis", [](CaseBuilder& c) {
    const Value x = c.input({5, 6, 7});
    const Value doubled = x + x;
    const Value merged = reshape(doubled, {c.symbol(5) * 6, 7});
    return Values{doubled, merged, sum(reshape(merged, {c.symbol(5) * 2, 21})),
                  reshape(x, {c.symbol(5), 42})};
  });
  suite.add_timed("512 x 4096", [](CaseBuilder& c) {
    const Value x = c.input({512, 4096});
    return Values{reshape(x, {c.symbol(512) * 2, 2048})};
  });
}

void add_cases(Suite& suite, const ir::Slice& /*op*/) {
  suite.add("each axis, with and without a step", [](CaseBuilder& c) {
    const Value x = c.input({5, 4, 37});
    return Values{slice(x, 3, 33),      slice(x, 36, 1),      slice(x, 1, 0, 2, 3),
                  slice(x, 1, 2, 1),    slice(x, 0, 2, 1, 3), slice(x, 2, 0, 0),
                  slice(x, 1, 0, 0, 2), slice(x, 5, 0, 0),    slice(c.input({1025}), 1, 0, 0, 2)};
  });
  suite.add_timed("half of 512 x 4096",
                  [](CaseBuilder& c) { return Values{slice(c.input({512, 4096}), 2048, 2048)}; });
}

void add_cases(Suite& suite, const ir::Transpose& /*op*/) {
  suite.add("each order", [](CaseBuilder& c) {
    const Value x = c.fixed_input({5, 18, 37});
    Values outputs = {transpose(c.input({3, 2, 33, 4}), {0, 3, 1, 2}),
                      transpose(c.fixed_input({1, 1025}), {1, 0}),
                      transpose(c.input({3, 2, 3, 33}), {0, 1, 3, 2})};
    std::vector<int64_t> order = {0, 1, 2};
    for (bool more = true; more; more = std::ranges::next_permutation(order).found)
      outputs.push_back(transpose(x, order));
    return outputs;
  });
  suite.add_timed("1000 x 1000",
                  [](CaseBuilder& c) { return Values{transpose(c.fixed_input({1000, 1000}), {1, 0})}; });
}

void add_cases(Suite& suite, const ir::Concat& /*op*/) {
  suite.add("each axis", [](CaseBuilder& c) {
    const Value x = c.input({3, 2, 17});
    const Value y = c.fixed_input({2, 9});
    return Values{concat(Values{x, c.input({3, 2, 1}), x}), concat(Values{c.input({3, 5, 17}), x}, 1),
                  concat(Values{y, c.fixed_input({1, 9})}, 0), concat(Values(9, y))};
  });
  suite.add_timed("2 of 512 x 2048", [](CaseBuilder& c) {
    return Values{concat(Values{c.input({512, 2048}), c.input({512, 2048})})};
  });
}

void add_cases(Suite& suite, const ir::GroupNorm& /*op*/) {
  const auto on = [](CaseBuilder& c, const ir::Shape& shape, int64_t groups, int64_t spatial_axes) {
    return c.builder.add(ir::GroupNorm{groups, 1e-5F, spatial_axes},
                         {c.input(shape) + 2.0F, c.input({shape.back()}), c.input({shape.back()})});
  };
  suite.add("with and without a batch", [=](CaseBuilder& c) {
    return Values{on(c, {3, 5, 7, 12}, 4, 2), on(c, {2, 1025, 6}, 6, 1), on(c, {41, 34}, 2, 1),
                  on(c, {1, 9, 5}, 1, 1), on(c, {6, 5, 8}, 2, 2)};
  });
  suite.add_timed("64 x 64 x 256", [=](CaseBuilder& c) { return Values{on(c, {1, 64, 64, 256}, 32, 2)}; });
}

void add_cases(Suite& suite, const ir::RmsNorm& /*op*/) {
  const auto on = [](CaseBuilder& c, Value x) {
    return apply(ir::RmsNorm{1e-5F}, x, c.input({x.type().columns()}));
  };
  add_for_row_lengths(suite, on);
  suite.add("near 1e5, and zeros", [=](CaseBuilder& c) {
    return Values{on(c, c.input({63, 96}, 1.4e5F)), on(c, c.input({1, 40}, std::vector<float>(40)))};
  });
}

void add_cases(Suite& suite, const ir::LayerNorm& /*op*/) {
  const auto on = [](CaseBuilder& c, Value x) {
    return c.builder.add(ir::LayerNorm{1e-5F},
                         {x, c.input({x.type().columns()}), c.input({x.type().columns()})});
  };
  add_for_row_lengths(suite, on);
  suite.add("near 1e5, and far from zero", [=](CaseBuilder& c) {
    return Values{on(c, c.input({63, 96}, 1.4e5F)), on(c, c.input({3, 100}) + 10.0F)};
  });
}

void add_cases(Suite& suite, const ir::Softmax& /*op*/) {
  add_for_row_lengths(suite, [](CaseBuilder&, Value x) { return softmax(x); });
  suite.add("near 1e5, and masked", [](CaseBuilder& c) {
    return Values{softmax(c.input({3, 70}, 1.4e5F)),
                  softmax(c.input({4}, {-INFINITY, -1e5F, -INFINITY, -1e5F}))};
  });
}

}  // namespace quern
