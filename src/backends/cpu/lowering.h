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

// Of a stack of experts, the shape of one.
Matrix matrix_of(const ir::Node& weight);

struct Lowered {
  std::vector<StoredWeight> weights;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // in order of phase
};

inline constexpr std::string_view panels_layout = "layout.panels";

// Without `repack`, that layout is unavailable.
void add_kernels(kit::KernelTable& table, bool repack);
// Why lower() cannot take this node; empty if it can.
std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches);
// Without `repack`, matrices stay in file layout.
Lowered lower(const ir::Graph& graph, const kit::Switches& switches, bool repack);

}  // namespace quern::cpu
