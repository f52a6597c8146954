#pragma once

#include <functional>

#include "ir/graph.h"

namespace quern::ir {

// The same graph with each chosen composite replaced by its decomposition, which may hold other composites.
// Symbols, inputs, weights and outputs keep their order.
Graph expand_composites(const Graph& graph, const std::function<bool(Id)>& chosen);

}  // namespace quern::ir
