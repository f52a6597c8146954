// New graphs from old. All keep their graph's name and symbols.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"

namespace quern::ir {

struct Rewritten {
  Graph graph;
  std::vector<Id> origins;  // for each of its nodes, the old node that it is, or is a piece of
  std::vector<Id> values;   // for each old node, the new one that has its value, or no_value

  static Rewritten unchanged(Graph graph);
  // `next` was made from `graph`. The result's old nodes are this one's.
  Rewritten then(Rewritten next) const;
};

// Replaces each chosen composite by its decomposition, which may hold other composites. Inputs and outputs
// keep their order. A decomposition may cut a weight, and so add weights.
Rewritten expand_composites(const Graph& graph, const std::function<bool(Id)>& chosen);

// What it takes to compute `outputs` and `effects`. Where a node reads a dense value for which is_given()
// holds, it reads a new input instead. Such an input's origin is that value.
Rewritten extract(const Graph& graph, std::span<const Id> outputs, std::span<const Id> effects,
                  const std::function<bool(Id)>& is_given);

// For each node: does an output or a cache depend on it?
std::vector<bool> needed_nodes(const Graph& graph);

}  // namespace quern::ir
