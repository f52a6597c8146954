#pragma once

#include <vector>

#include "backends/cpu/lowering.h"

namespace quern::cpu {

inline constexpr int64_t alignment = 128;  // two cache lines, which processors fetch together

// Where an instance's buffers lie in its one block of memory: state, then scratch, then each thread's
// workspace. In a guarded instance no buffers overlap, and bytes that must not change follow each.
struct InstancePlan {
  InstancePlan(const Lowered& lowered, const kit::InstanceConfig& config);

  // These do nothing unless it is guarded. The first fills the memory from `offset` on with NaN.
  void poison(uint8_t* memory, int64_t offset) const;
  void check_guards(const uint8_t* memory) const;

  std::vector<int64_t> offsets;
  std::vector<int64_t> guards;
  int64_t state_bytes = 0;
  int64_t workspaces_offset = 0;
  int64_t workspace_bytes = 0;
  int64_t bytes = 0;
};

}  // namespace quern::cpu
