// Fusion rules, written once for all backends and applied before any memory is planned.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace quern::kit {

// activation(input x weight + bias) x (input x multiplier) + residual. All but the first product is optional.
struct FusedProduct {
  ir::Id input = ir::no_value;
  ir::Id weight = ir::no_value;
  ir::Id bias = ir::no_value;
  std::optional<ir::Unary::Function> activation;
  ir::Id multiplier = ir::no_value;  // a weight
  ir::Id residual = ir::no_value;
};

// Makes the value `result`: by that node's own op or, if it ends a chain that began with a matmul, as a
// whole.
struct Group {
  ir::Id result;
  std::optional<FusedProduct> product;
};

// The graph's work in an order that can run. Values inside a group have no other reader, and need no memory.
std::vector<Group> fuse(const ir::Graph& graph);

}  // namespace quern::kit
