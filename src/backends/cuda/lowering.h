// From a graph to launches, which run in order on one stream.
#pragma once

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"
#include "backends/kit/instance_plan.h"

namespace quern::cuda {

// One run's sizes and addresses.
struct Frame {
  ir::Sizes sizes;
  std::span<uint8_t* const> buffers;
  Queue queue;

  template <class T = float>
  T* at(int buffer) const {
    return buffer == kit::no_buffer ? nullptr : reinterpret_cast<T*>(buffers[buffer]);
  }
};

struct Step {
  kit::StepInfo info;
  kit::Access access;
  const ir::Type* extent = nullptr;          // if this has no elements, there is nothing to do
  int64_t idle_rows = 0;                     // nor with up to this many rows
  std::function<void(const Frame&)> launch;  // empty if an earlier step's launch does this one's work too
  std::function<kit::KernelId(ir::Sizes)> kernel;  // if it is not always the step's first
};

// A graph's weights, in its order, and then other numbers that the device needs.
struct Stored {
  ir::Id node;
  Matrix matrix;  // of one expert, if there are several; with no format if it is held as floats
  std::span<const std::byte> numbers;  // if it is no weight
  int64_t bytes;
};

struct Lowered {
  std::vector<Stored> stored;
  std::vector<kit::Buffer> buffers;
  std::vector<Step> steps;
  std::vector<int> outputs;  // their buffers
  bool overlaps = false;
  bool replays = false;
};

void add_kernels(kit::KernelTable& table, const Gpu& gpu);
// Why lower() cannot take this node; empty if it can.
std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches, const Gpu& gpu);
Lowered lower(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu);

}  // namespace quern::cuda
