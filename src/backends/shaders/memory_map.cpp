#include "backends/shaders/memory_map.h"

#include <algorithm>

#include "backends/kit/step_ledger.h"
#include "base/error.h"

namespace quern::shaders {
namespace {

// Large blocks spare the driver's few allocations; but one that is larger still may find no room.
constexpr int64_t usual_block_bytes = 1 << 30;

void check_block(int64_t bytes, std::string_view what, const Abilities& device) {
  if (bytes <= device.block_bytes) return;
  fail(Code::out_of_memory,
       "{} needs {} bytes in one piece, and the device allows {}: use a smaller context or batch, or another "
       "device",
       what, with_commas(bytes), with_commas(device.block_bytes));
}

// Into the last block, if that is not before `first_block` and has room.
Layout::Place append(Layout& layout, size_t first_block, int64_t bytes, const Abilities& device) {
  bytes = round_up(std::max<int64_t>(bytes, 1), alignment);
  if (layout.blocks.size() <= first_block ||
      layout.blocks.back() + bytes > std::min(usual_block_bytes, device.block_bytes))
    layout.blocks.push_back(0);
  layout.blocks.back() += bytes;
  return {static_cast<int>(layout.blocks.size()) - 1, layout.blocks.back() - bytes};
}

kit::InstancePlan plan_arena(const Lowered& lowered, const kit::InstanceConfig& config) {
  std::vector<kit::Buffer> buffers = lowered.buffers;
  for (kit::Buffer& buffer : buffers) {
    if (buffer.pool == kit::Pool::state && !config.guarded) buffer.pool = kit::Pool::weights;
  }
  std::vector<kit::Access> accesses = kit::accesses_of(lowered.steps);
  std::vector<int> phases = lowered.phases;
  accesses.push_back({.reads = lowered.outputs});
  phases.push_back(phases.empty() ? 0 : phases.back() + 1);
  return {buffers, accesses, phases, config, alignment};
}

}  // namespace

// Floats go together, so that a kernel's gain and bias can share a binding.
Layout lay_out_weights(const Lowered& lowered, const Abilities& device) {
  Layout layout = {.places = std::vector<Layout::Place>(lowered.stored.size())};
  for (const bool packed : {false, true}) {
    for (size_t index = 0; index < lowered.stored.size(); ++index) {
      const Stored& stored = lowered.stored[index];
      if ((stored.matrix.format != nullptr) != packed) continue;
      check_block(stored.bytes, "a weight", device);
      layout.places[index] = append(layout, 0, stored.bytes, device);
    }
  }
  return layout;
}

MemoryMap::MemoryMap(const ir::Graph& graph, const Lowered& lowered, const Layout& weights,
                     const kit::InstanceConfig& config, const Abilities& device)
    : layout{weights.blocks, std::vector<Layout::Place>(lowered.buffers.size())},
      plan(plan_arena(lowered, config)),
      state_bytes(plan.state_bytes) {
  for (const ir::Id id : graph.inputs()) {
    inputs.push_back(input_bytes);
    input_bytes += round_up(4 * graph[id].type.elements(config.bounds), alignment);
  }
  const auto is_apart = [&](const kit::Buffer& buffer) {
    return buffer.pool == kit::Pool::state && !config.guarded;
  };
  for (size_t index = 0; index < lowered.buffers.size(); ++index) {
    if (!is_apart(lowered.buffers[index])) continue;
    const int64_t bytes = lowered.buffers[index].bytes(config.bounds);
    check_block(bytes, "a layer's cache", device);
    layout.places[index] = append(layout, weights.blocks.size(), bytes, device);
    state_bytes += round_up(bytes, alignment);
  }
  // An empty buffer may lie at the very end, and a binding cannot be empty.
  layout.blocks.push_back(input_bytes + plan.bytes + alignment);
  check_block(layout.blocks.back(), "the working memory", device);
  for (size_t index = 0; index < lowered.buffers.size(); ++index) {
    const kit::Buffer& buffer = lowered.buffers[index];
    if (buffer.pool == kit::Pool::weights) {
      layout.places[index] = weights.places[buffer.index];
    } else if (!is_apart(buffer)) {
      layout.places[index] = {arena(), buffer.pool == kit::Pool::input ? inputs[buffer.index]
                                                                       : input_bytes + plan.offsets[index]};
    }
  }
}

}  // namespace quern::shaders
