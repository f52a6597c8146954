// What each composite op means, in terms of simpler ones.
#include "ir/composites.h"

#include "ir/builder.h"

namespace quern::ir {
namespace {

Value mean(Value x) { return sum(x) / static_cast<float>(x.type().columns()); }

}  // namespace

Value RmsNorm::expand(std::span<const Value> in) const {
  return in[0] * rsqrt(mean(in[0] * in[0]) + epsilon) * in[1];
}

Value LayerNorm::expand(std::span<const Value> in) const {
  return apply(RmsNorm{epsilon}, in[0] - mean(in[0]), in[1]) + in[2];
}

Value Softmax::expand(std::span<const Value> in) const {
  const Value weights = exp(in[0] - max(in[0]));
  return weights / sum(weights);
}

Graph expand_composites(const Graph& graph, const std::function<bool(Id)>& chosen) {
  Builder builder;
  for (const std::string& symbol : graph.symbols()) builder.symbol(symbol);
  std::vector<Value> values;
  const auto translate = [&](std::span<const Id> ids) {
    std::vector<Value> translated;
    for (const Id id : ids) translated.push_back(values[id]);
    return translated;
  };
  for (Id id = 0; id < graph.size(); ++id) {
    const std::vector<Value> operands = translate(graph[id].operands);
    const auto copy_or_expand = [&]<class T>(const T& op) {
      if constexpr (Composite<T>) {
        if (chosen(id)) return op.expand(operands);
      }
      return builder.add(op, operands);
    };
    values.push_back(std::visit(copy_or_expand, graph[id].op));
  }
  return builder.finish(translate(graph.outputs()));
}

}  // namespace quern::ir
