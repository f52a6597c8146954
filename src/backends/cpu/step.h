// A compiled program: steps that read and write numbered buffers.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/kit/instance_plan.h"

namespace quern::cpu {

using kit::Buffer;
using kit::no_buffer;
using kit::Pool;

// One run's sizes and addresses.
struct Frame {
  ir::Sizes sizes;
  std::span<const void* const> buffers;

  template <class T>
  T* at(int buffer) const {
    return buffer == no_buffer ? nullptr : static_cast<T*>(const_cast<void*>(buffers[buffer]));
  }
};

// How a step divides among threads, in one run.
struct Work {
  int64_t units = 0;
  int64_t cost = 0;                   // of all units, roughly in bytes read from memory
  int64_t largest_claim = INT64_MAX;  // the most units that a thread takes at once
  kit::KernelId kernel = -1;          // if it is not the step's first
  // Each thread starts on its own stretch of the units, where it probably made the input too.
  bool in_shares = false;
};

using Weights = std::span<const uint8_t>;

struct Step {
  kit::Access access;
  std::function<Work(const Frame&)> work;
  std::function<void(const Frame&, Range units, uint8_t* workspace)> run;
  // The weights that these units will read, which a thread can fetch while it waits for their input.
  std::function<Weights(const Frame&, Range units)> weights;
  int64_t workspace_bytes = 0;
  int phase = 0;
  kit::StepInfo info;
};

}  // namespace quern::cpu
