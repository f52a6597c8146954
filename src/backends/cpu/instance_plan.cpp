#include "backends/cpu/instance_plan.h"

#include <algorithm>

namespace quern::cpu {
namespace {

constexpr uint8_t poison_byte = 0xFF;  // a NaN at any width
constexpr int64_t guard_bytes = 256;

}  // namespace

InstancePlan::InstancePlan(const Lowered& lowered, const kit::InstanceConfig& config)
    : offsets(lowered.buffers.size()) {
  const int64_t gap = config.guarded ? guard_bytes : 0;
  const auto append = [&](int64_t size) {
    const int64_t offset = bytes;
    if (config.guarded) guards.push_back(offset + size);
    bytes = std::min(bytes + round_up(size + gap, alignment), INT64_MAX / 4);
    return offset;
  };
  std::vector<int64_t> scratch_sizes(offsets.size());
  for (size_t index = 0; index < offsets.size(); ++index) {
    const Buffer& buffer = lowered.buffers[index];
    if (buffer.pool == Pool::state) offsets[index] = append(buffer.bytes(config.bounds));
    if (buffer.pool == Pool::scratch) scratch_sizes[index] = buffer.bytes(config.bounds);
  }
  state_bytes = bytes;

  std::vector<kit::Access> accesses;
  std::vector<int> phases;
  int64_t workspace = 0;
  for (const Step& step : lowered.steps) {
    accesses.push_back(step.access);
    phases.push_back(step.phase);
    workspace = std::max(workspace, step.workspace_bytes);
  }
  const kit::MemoryPlan scratch = kit::plan_memory(accesses, phases, scratch_sizes, alignment);
  for (size_t index = 0; index < offsets.size(); ++index) {
    if (lowered.buffers[index].pool != Pool::scratch) continue;
    offsets[index] = config.guarded ? append(scratch_sizes[index]) : state_bytes + scratch.offsets[index];
  }
  if (!config.guarded) bytes += scratch.bytes;

  workspaces_offset = bytes;
  workspace_bytes = round_up(workspace + gap, alignment);
  for (int thread = 0; thread < config.threads; ++thread) append(workspace);
}

void InstancePlan::poison(uint8_t* memory, int64_t offset) const {
  if (!guards.empty()) std::fill(memory + offset, memory + bytes, poison_byte);
}

void InstancePlan::check_guards(const uint8_t* memory) const {
  for (const int64_t guard : guards) {
    if (std::count(memory + guard, memory + guard + guard_bytes, poison_byte) == guard_bytes) continue;
    fail(Code::device, "a kernel wrote past the end of a buffer, at byte {} of its instance", guard);
  }
}

}  // namespace quern::cpu
