// Orders steps into phases, and then gives their buffers addresses.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern::kit {

// The buffers that a step touches, by index.
struct Access {
  std::vector<int> reads;
  std::vector<int> writes;
};

// Each step's phase: the earliest that keeps the meaning of running them in the order given. The steps of one
// phase may run at once.
std::vector<int> assign_phases(std::span<const Access> steps, size_t buffer_count);

struct MemoryPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Lays out buffers of these sizes in one block. Two overlap only if one's last phase is before the other's
// first. A buffer of no bytes, or that no step touches, gets no room.
MemoryPlan plan_memory(std::span<const Access> steps, std::span<const int> phases,
                       std::span<const int64_t> sizes, int64_t alignment);

}  // namespace quern::kit
