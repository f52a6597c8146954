#include "ir/rewrite.h"

#include <fmt/core.h>

#include <numeric>

#include "ir/builder.h"

namespace quern::ir {
namespace {

struct Rewriter {
  explicit Rewriter(const Graph& graph) : builder(graph.name()), values(graph.size(), no_value) {
    for (const std::string& symbol : graph.symbols()) builder.symbol(symbol);
  }

  // `value` and the nodes added just before it stand for `origin`.
  Id note(Id origin, Value value) {
    origins.resize(value.id + 1, origin);
    return value.id;
  }

  std::vector<Value> look_up(std::span<const Id> ids, std::span<const Id> table) {
    std::vector<Value> found;
    for (const Id id : ids) found.push_back({&builder, table[id]});
    return found;
  }

  Rewritten finish(std::span<const Id> outputs) {
    return {builder.finish(look_up(outputs, values)), std::move(origins), std::move(values)};
  }

  Builder builder;
  std::vector<Id> origins;
  std::vector<Id> values;
};

}  // namespace

Rewritten Rewritten::unchanged(Graph graph) {
  std::vector<Id> ids(graph.size());
  std::iota(ids.begin(), ids.end(), 0);
  return {std::move(graph), ids, ids};
}

Rewritten Rewritten::then(Rewritten next) const {
  for (Id& origin : next.origins) origin = origins[origin];
  std::vector<Id> both = values;
  for (Id& value : both) value = value == no_value ? no_value : next.values[value];
  next.values = std::move(both);
  return next;
}

Rewritten expand_composites(const Graph& graph, const std::function<bool(Id)>& chosen) {
  Rewriter rewriter(graph);
  for (Id id = 0; id < graph.size(); ++id) {
    const std::vector<Value> operands = rewriter.look_up(graph[id].operands, rewriter.values);
    const auto copy_or_expand = [&]<class T>(const T& op) {
      if constexpr (Composite<T>) {
        if (chosen(id)) return op.expand(operands);
      }
      return rewriter.builder.add(op, operands);
    };
    rewriter.values[id] = rewriter.note(id, std::visit(copy_or_expand, graph[id].op));
  }
  return rewriter.finish(graph.outputs());
}

Rewritten extract(const Graph& graph, std::span<const Id> outputs, std::span<const Id> effects,
                  const std::function<bool(Id)>& is_given) {
  std::vector<bool> computed(graph.size());
  std::vector<bool> given(graph.size());
  for (const std::span<const Id> roots : {outputs, effects}) {
    for (const Id id : roots) computed[id] = true;
  }
  for (Id id = graph.size() - 1; id >= 0; --id) {
    if (!computed[id]) continue;
    for (const Id operand : graph[id].operands) {
      (graph[operand].type.dense() && is_given(operand) ? given : computed)[operand] = true;
    }
  }
  Rewriter rewriter(graph);
  std::vector<Id> read_as(graph.size(), no_value);
  for (Id id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (computed[id]) {
      const Value value = rewriter.builder.add(node.op, rewriter.look_up(node.operands, read_as));
      read_as[id] = rewriter.values[id] = rewriter.note(id, value);
    }
    if (given[id]) {
      const Op input = Input{fmt::format("value {}", id), node.type.kind, node.type.shape};
      read_as[id] = rewriter.note(id, rewriter.builder.add(node.as<Input>() != nullptr ? node.op : input));
    }
  }
  return rewriter.finish(outputs);
}

std::vector<bool> needed_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.size());
  for (const Id output : graph.outputs()) needed[output] = true;
  for (Id id = graph.size() - 1; id >= 0; --id) {
    if (has_effect(graph[id].op)) needed[id] = true;
    if (!needed[id]) continue;
    for (const Id operand : graph[id].operands) needed[operand] = true;
  }
  return needed;
}

}  // namespace quern::ir
