#include "backends/kit/instance_plan.h"

#include <algorithm>

#include "base/numbers.h"

namespace quern::kit {

InstancePlan::InstancePlan(std::span<const Buffer> buffers, std::span<const Access> steps,
                           std::span<const int> phases, const InstanceConfig& config, int64_t alignment)
    : offsets(buffers.size()), guarded(config.guarded), alignment_(alignment) {
  std::vector<int64_t> scratch_sizes(buffers.size());
  for (size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].pool == Pool::state) offsets[index] = append(buffers[index].bytes(config.bounds));
    if (buffers[index].pool == Pool::scratch) scratch_sizes[index] = buffers[index].bytes(config.bounds);
  }
  state_bytes = bytes;
  const MemoryPlan scratch = plan_memory(steps, phases, scratch_sizes, alignment);
  for (size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].pool != Pool::scratch) continue;
    offsets[index] = guarded ? append(scratch_sizes[index]) : state_bytes + scratch.offsets[index];
  }
  if (!guarded) bytes += scratch.bytes;
}

int64_t InstancePlan::append(int64_t size) {
  const int64_t offset = bytes;
  if (guarded) guards_.push_back(offset + size);
  bytes = std::min<int64_t>(bytes + round_up(size + (guarded ? guard_bytes : 0), alignment_), INT64_MAX / 4);
  return offset;
}

void InstancePlan::check_guards(const uint8_t* memory) const {
  for (const int64_t guard : guards_) {
    if (std::count(memory + guard, memory + guard + guard_bytes, poison_byte) == guard_bytes) continue;
    fail(Code::device, "a kernel wrote past the end of a buffer, at byte {} of its instance", guard);
  }
}

}  // namespace quern::kit
