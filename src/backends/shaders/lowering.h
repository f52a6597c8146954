// From a graph to steps, each of which gives its launches for a run's sizes.
#pragma once

#include "backends/shaders/launch.h"
#include "backends/shaders/packing.h"

namespace quern::shaders {

struct Step {
  kit::StepInfo info;
  kit::Access access;
  const Format* format = nullptr;  // of the weight that it reads, if any
  std::function<void(Frame&)> launch;
};

// A graph's weights, in its order, and then other numbers that the device needs.
struct Stored {
  ir::Id node = ir::no_value;
  Matrix matrix;  // of one expert, if there are several; with no format if it is held as floats
  std::vector<uint32_t> numbers;  // if it is no weight
  int64_t bytes = 0;
};

struct Lowered {
  std::vector<Stored> stored;
  std::vector<kit::Buffer> buffers;
  std::vector<Step> steps;  // in the order of their phases
  std::vector<int> phases;
  std::vector<int> outputs;  // their buffers
};

// `device` must outlive the table.
void add_kernels(kit::KernelTable& table, const Abilities& device);
Need need_of(std::string_view row);
// Why lower() cannot take this node; empty if it can.
std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches,
                    const Abilities& device);
Lowered lower(const ir::Graph& graph, const kit::Switches& switches, const Abilities& device);

}  // namespace quern::shaders
