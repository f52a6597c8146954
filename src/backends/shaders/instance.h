#pragma once

#include "backends/shaders/driver.h"
#include "backends/shaders/lowering.h"

namespace quern::shaders {

// What a program's instances share.
struct Compiled {
  Driver& driver;
  const ir::Graph& graph;
  Abilities device;
  Lowered lowered;
  Layout weights;
  std::vector<std::unique_ptr<Block>> blocks;  // of `weights`, once they are reserved
};

quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config);
std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config);

}  // namespace quern::shaders
