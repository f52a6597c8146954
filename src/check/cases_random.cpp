// Random graphs try fusion, scheduling and the reuse of memory in shapes that no model has.
#include "check/suite.h"

namespace quern {
namespace {

using ir::Value;
using Values = Recipe::Values;

constexpr int graph_count = 40;
constexpr int64_t row_width = 64;

// Every value is [tokens, row_width]. Weights are shared by all the nodes that use them, whole and in pieces.
class RandomGraph {
 public:
  RandomGraph(CaseBuilder& c, int64_t tokens)
      : c_(c),
        input_(c.input({tokens, row_width})),
        row_(c.input({row_width})),
        weights_{c.weight(format::f32, {row_width, row_width}), c.weight(format::f16, {row_width, row_width}),
                 c.weight(format::bf16, {2 * row_width, row_width})},
        quantised_(c.weight(pick(2) == 0 ? format::q4_0 : format::q8_0, {row_width + 9, row_width})),
        filter_(c.floats({3, row_width})),
        values_{input_} {}

  Values grow(int nodes) {
    for (int node = 0; node < nodes; ++node) {
      const Value a = recent();
      values_.push_back(next(a, recent()));
    }
    return {values_.back(), values_[nodes * 2 / 3], values_[nodes / 3]};
  }

 private:
  int64_t pick(int64_t choices) { return c_.random.below(choices); }
  Value recent() { return values_.end()[-1 - pick(std::min<int64_t>(4, std::ssize(values_)))]; }

  Value weight() {
    switch (pick(4)) {
      case 0: return transpose(weights_[pick(2)], {1, 0});
      case 1: return slice(weights_[2], pick(row_width), row_width, 0);
      default: return weights_[pick(2)];
    }
  }

  Value next(Value a, Value b) {
    const ir::Shape shape = a.type().shape;
    switch (pick(13)) {
      case 0: return a + b;
      case 1: return a + softmax(b);
      case 2: return pick(2) == 0 ? silu(a) + input_ : tanh(a);
      case 3: return a + row_;
      case 4: return apply(ir::RmsNorm{0.5F}, a, row_);
      case 5: return reshape(transpose(reshape(a, {shape[0], 4, row_width / 4}), {0, 2, 1}), shape);
      case 6: {
        const int64_t cut = 1 + pick(row_width - 1);
        return concat(Values{slice(a, cut, 0), slice(b, 0, cut)});
      }
      case 7: return concat(Values{slice(a, 0, 0, 1, 2), slice(b, 1, 0, 1, 2)});
      // Only the input is exact in 8 bits.
      case 8: return matmul(input_, slice(quantised_, pick(10), row_width, 0)) + a;
      case 9: return b + apply(ir::DepthwiseConv{{{3, 1, 1, 1}}}, a, filter_);
      case 10: {
        const Value gate = sigmoid(matmul(a, weight()));
        return gate * matmul(a, weight());
      }
      default: return matmul(a, weight());
    }
  }

  CaseBuilder& c_;
  Value input_, row_;
  Values weights_;
  Value quantised_, filter_;
  Values values_;
};

}  // namespace

void add_random_graphs(Suite& suite) {
  for (int graph = 0; graph < graph_count; ++graph) {
    suite.add_large(fmt::format("graph {}", graph), [=](CaseBuilder& c) {
      return RandomGraph(c, std::array{1, 2, 9, 130}[graph % 4]).grow(30);
    });
  }
}

}  // namespace quern
