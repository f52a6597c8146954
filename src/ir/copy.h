// A finished graph as the start of another.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/builder.h"

namespace quern::ir {

// Gives an empty builder the graph's symbols and nodes, and returns its outputs. change(op) may alter each op
// on the way, in order, but not its type.
std::vector<Value> copy_into(Builder& builder, const Graph& graph, auto change) {
  const auto values = [&](std::span<const Id> ids) {
    std::vector<Value> found;
    for (const Id id : ids) found.push_back({&builder, id});
    return found;
  };
  for (const std::string& symbol : graph.symbols()) builder.symbol(symbol);
  for (Id id = 0; id < graph.size(); ++id) {
    Op op = graph[id].op;
    change(op);
    builder.add(std::move(op), values(graph[id].operands));
  }
  return values(graph.outputs());
}

}  // namespace quern::ir
