#pragma once

#include "backends/cuda/lowering.h"

namespace quern::cuda {

inline constexpr int64_t alignment = 256;

// What an instance needs of its program, which outlives it.
struct Compiled {
  Gpu gpu;
  const ir::Graph& graph;
  Lowered lowered;
  std::vector<uint8_t*> stored;  // addresses
};

// Of the state and scratch pools.
quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config);
std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config);

}  // namespace quern::cuda
