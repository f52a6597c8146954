#include "backends/kit/schedule.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/numbers.h"

namespace quern::kit {

std::vector<int> assign_phases(std::span<const Access> steps, size_t buffer_count) {
  std::vector<int> readable_from(buffer_count);
  std::vector<int> writable_from(buffer_count);
  std::vector<int> phases;
  for (const Access& step : steps) {
    int phase = 0;
    for (const int buffer : step.reads) phase = std::max(phase, readable_from[buffer]);
    for (const int buffer : step.writes) phase = std::max(phase, writable_from[buffer]);
    for (const int buffer : step.reads) writable_from[buffer] = std::max(writable_from[buffer], phase + 1);
    for (const int buffer : step.writes) readable_from[buffer] = writable_from[buffer] = phase + 1;
    phases.push_back(phase);
  }
  return phases;
}

MemoryPlan plan_memory(std::span<const Access> steps, std::span<const int> phases,
                       std::span<const int64_t> sizes, int64_t alignment) {
  struct Life {
    int first = INT_MAX;
    int last = -1;
  };
  std::vector<Life> lives(sizes.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const std::vector<int>* buffers : {&steps[step].reads, &steps[step].writes}) {
      for (const int buffer : *buffers) {
        lives[buffer] = {std::min(lives[buffer].first, phases[step]),
                         std::max(lives[buffer].last, phases[step])};
      }
    }
  }
  std::vector<size_t> order;
  for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
    if (sizes[buffer] > 0 && lives[buffer].last >= 0) order.push_back(buffer);
  }
  // Largest first, each into the lowest gap that it fits: small buffers then fill the holes.
  std::ranges::stable_sort(order, std::greater(), [&](size_t buffer) { return sizes[buffer]; });

  MemoryPlan plan{std::vector<int64_t>(sizes.size())};
  const auto offset_of = [&](size_t buffer) { return plan.offsets[buffer]; };
  std::vector<size_t> placed;  // by offset
  for (const size_t buffer : order) {
    int64_t offset = 0;
    for (const size_t other : placed) {
      if (lives[other].last < lives[buffer].first || lives[buffer].last < lives[other].first) continue;
      if (offset + sizes[buffer] <= offset_of(other)) break;
      offset = std::max(offset, round_up(offset_of(other) + sizes[other], alignment));
    }
    plan.offsets[buffer] = offset;
    plan.bytes = std::max(plan.bytes, round_up(offset + sizes[buffer], alignment));
    if (plan.bytes > INT64_MAX / 4) {
      fail(Code::out_of_memory, "out of memory: over {} bytes are needed", with_commas(plan.bytes));
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), buffer);
  }
  return plan;
}

}  // namespace quern::kit
