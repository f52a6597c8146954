// Numbered buffers, and where an instance's lie in its one block of memory.
#pragma once

#include <functional>
#include <vector>

#include "backends/kit/backend.h"
#include "backends/kit/schedule.h"

namespace quern::kit {

inline constexpr int no_buffer = -1;

enum class Pool : uint8_t { weights, state, scratch, input, output };

struct Buffer {
  Pool pool;
  std::function<int64_t(ir::Sizes bounds)> bytes;  // in the state and scratch pools
  size_t index = 0;                                // among the weights, inputs or outputs
};

inline constexpr uint8_t poison_byte = 0xFF;  // a NaN at any width
inline constexpr int64_t guard_bytes = 256;

// State, then scratch, then whatever the backend appends. In a guarded instance no buffers overlap, and each
// is followed by guard_bytes that must stay poison_byte.
class InstancePlan {
 public:
  InstancePlan(std::span<const Buffer> buffers, std::span<const Access> steps, std::span<const int> phases,
               const InstanceConfig& config, int64_t alignment);

  // Where an offset lies, if all after the state is in a lender's block.
  uint8_t* address(int64_t offset, uint8_t* state, uint8_t* scratch) const {
    return offset < state_bytes ? state + offset : scratch + (offset - state_bytes);
  }
  // Returns its offset.
  int64_t append(int64_t size);
  int64_t scratch_bytes() const { return bytes - state_bytes; }
  // `memory` is the block, or a copy of it.
  void check_guards(const uint8_t* memory) const;

  std::vector<int64_t> offsets;
  int64_t state_bytes = 0;
  int64_t bytes = 0;
  bool guarded;

 private:
  int64_t alignment_;
  std::vector<int64_t> guards_;
};

// The lender, if it has the room. An `Own` has scratch_bytes().
template <class Own>
const Own* lender_with(int64_t bytes, const InstanceConfig& config) {
  const auto* lender = static_cast<const Own*>(config.lender);
  return lender != nullptr && lender->scratch_bytes() >= bytes ? lender : nullptr;
}

}  // namespace quern::kit
