// Fusion rules, written once for all backends and applied before any memory is planned.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/kit/kernel_table.h"
#include "ir/graph.h"

namespace quern::kit {

// What follows a product or a convolution, each part optional:
// last_activation(activation(y + bias) x (the same input x multiplier) + residual)
struct Epilogue {
  ir::Id bias = ir::no_value;
  std::optional<ir::Unary::Function> activation;
  ir::Id multiplier = ir::no_value;  // a weight; only after a product
  ir::Id residual = ir::no_value;
  std::optional<ir::Unary::Function> last_activation;
};

// Makes the value `result`: by the op of `head`, and then the epilogue.
struct Group {
  ir::Id result;
  ir::Id head;
  Epilogue epilogue;
  std::vector<KernelId> fusions;
};

// Adds the rows fuse.OP.bias, .activation, .residual, .last_activation and, for matmul, .gate. An expert
// product has only .activation and .gate, and a mix of experts .residual.
void add_fusions(KernelTable& table, std::string_view op);

// Whether one kernel can multiply by weights of these two formats. By default any can.
using GateRule = std::function<bool(const Format&, const Format&)>;

// The graph's work in an order that can run, with each fusion that is switched on. Values inside a group have
// no other reader, and need no memory.
std::vector<Group> fuse(const ir::Graph& graph, const Switches& switches, const GateRule& can_gate = {});

}  // namespace quern::kit
