// From a graph to steps, buffers and weight layouts.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/step.h"
#include "ir/graph.h"

namespace quern::cpu {

enum class Layout : uint8_t {
  floats,  // decoded
  panels,  // packed for products
  file,    // read in place
};

// A graph's weights, in its order, and then its constants.
struct StoredWeight {
  ir::Id node;
  Layout layout;
  int64_t bytes;  // that the backend holds
};

struct Lowered {
  std::vector<StoredWeight> weights;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // in order of phase
};

// Why lower() cannot take this node; empty if it can.
std::string refusal(const ir::Node& node);

// Without `repack`, matrices stay in file layout.
Lowered lower(const ir::Graph& graph, bool repack);

}  // namespace quern::cpu
