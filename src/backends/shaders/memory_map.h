// Which blocks of device memory a program and its instances need, and where each buffer lies in them.
#pragma once

#include "backends/shaders/lowering.h"

namespace quern::shaders {

// The blocks that all instances share, with the places of Lowered::stored.
Layout lay_out_weights(const Lowered& lowered, const Abilities& device);

// The program's blocks, then the caches', and last the arena: inputs, and then scratch memory.
struct MemoryMap {
  MemoryMap(const ir::Graph& graph, const Lowered& lowered, const Layout& weights,
            const kit::InstanceConfig& config, const Abilities& device);

  int arena() const { return static_cast<int>(layout.blocks.size()) - 1; }

  Layout layout;
  std::vector<int64_t> inputs;  // their offsets in the arena
  int64_t input_bytes = 0;      // `plan` starts after them
  kit::InstancePlan plan;       // in a guarded instance, the caches are in it too
  int64_t state_bytes = 0;
};

}  // namespace quern::shaders
