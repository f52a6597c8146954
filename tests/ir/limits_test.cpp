#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/run_check.h"
#include "support/helpers.h"

namespace quern::ir {
namespace {

using testing::HasSubstr;

class GraphLimits : public testing::Test {
 protected:
  Value floats(Shape shape) { return b.add(Input{"x", Kind::floats, std::move(shape)}); }

  static void expect_limit(int64_t limit, const std::string& message,
                           const std::function<void(int64_t)>& with) {
    EXPECT_NO_THROW(with(limit));
    EXPECT_THAT(failure_of(Code::invalid_argument, [&] { with(limit + 1); }), HasSubstr(message));
  }

  Builder b;
};

TEST_F(GraphLimits, Nodes) {
  Value x = softmax(floats({4}));
  while (x.id + 1 < most_nodes) x = exp(x);
  EXPECT_THAT(failure_of(Code::unsupported, [&] { exp(x); }), HasSubstr("at most 65536 nodes"));
  EXPECT_THAT(
      failure_of(Code::unsupported, [&] { expand_composites(b.finish({x}), [](Id) { return true; }); }),
      HasSubstr("at most 65536 nodes"));
}

TEST_F(GraphLimits, LabelsAndMessages) {
  expect_limit(1024, "at most 1024 bytes",
               [&](int64_t size) { b.add(Input{std::string(size, 'x'), Kind::floats, {1}}); });
  const std::vector<Value> joined(1000, concat(std::vector(1000, floats({1}))));
  EXPECT_LT(failure_of(Code::invalid_argument, [&] { b.add(Softmax{}, joined); }).size(), 2000U);
}

TEST_F(GraphLimits, TheLargestWindowExpandsIntoASmallGraph) {
  const Value weight = b.add(Weight{"w", &format::f16, Kind::weight, {int64_t{2} << 32, 1}});
  const Value image = apply(ConvTranspose{{{65536}, {65536}}, 2}, floats({1, 1, 2}), weight);
  const Graph graph = expand_composites(b.finish({image}), [](Id) { return true; }).graph;
  size_t operands = 0;
  for (Id id = 0; id < graph.size(); ++id) operands += graph[id].operands.size();
  EXPECT_LT(operands, 1000U);
}

TEST_F(GraphLimits, Shapes) {
  expect_limit(6, "1 to 6 axes", [&](int64_t rank) { floats(Shape(rank, 1)); });
  expect_limit(1 << 17, "at most 17179869184 elements", [&](int64_t rows) { floats({rows, 1 << 17}); });
  const Graph graph = b.finish({floats({b.symbol("n"), 1})});
  expect_limit(1 << 24, "16777216", [&](int64_t bound) { check_bounds(graph, {&bound, 1}); });
}

TEST_F(GraphLimits, HeadsGroupsAndWindows) {
  expect_limit(4096, "at most 4,096", [&](int64_t heads) { b.add(KvCache{{1, heads, 8}}); });
  expect_limit(4096, "at most 4,096", [&](int64_t size) {
    const Value x = floats({1, 1, size});
    apply(FullAttention{}, x, x, x);
  });
  expect_limit(4096, "at most 4,096 groups", [&](int64_t groups) {
    apply(Conv{Window(1), groups}, floats({1, 2 * groups}),
          b.add(Weight{"w", &format::f16, Kind::weight, {groups, 2}}));
  });
  for (const auto field : {&WindowAxis::size, &WindowAxis::stride, &WindowAxis::dilation,
                           &WindowAxis::pad_before, &WindowAxis::pad_after}) {
    expect_limit(65536, "65,536", [&](int64_t value) {
      WindowAxis axis;
      axis.*field = value;
      apply(Windows{{axis}}, floats({1 << 17, 1}));
    });
  }
}

}  // namespace
}  // namespace quern::ir
