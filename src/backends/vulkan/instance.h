#pragma once

#include "backends/shaders/lowering.h"
#include "backends/vulkan/pipelines.h"

namespace quern::vulkan {

// What a program's instances share.
struct Compiled {
  const Gpu& gpu;
  Pipelines& pipelines;
  const ir::Graph& graph;
  shaders::Abilities device;
  shaders::Lowered lowered;
  shaders::Layout weights;
  std::vector<Buffer> blocks;  // of `weights`, once they are reserved
};

quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config);
std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config);

}  // namespace quern::vulkan
