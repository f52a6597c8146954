#include "backends/cpu/executor.h"

#include <algorithm>

namespace quern::cpu {
namespace {

// Below this, moving a step's data between cores takes longer than sharing it saves.
constexpr int64_t least_shared_cost = 32 << 10;
// What a waiting thread fetches must still be in its second-level cache when it is needed.
constexpr size_t most_fetched_bytes = 256 << 10;

}  // namespace

Executor::Executor(std::span<const Step> steps, int threads, uint8_t* workspaces, int64_t workspace_bytes)
    : steps_(steps),
      threads_(threads),
      workspaces_(workspaces),
      workspace_bytes_(workspace_bytes),
      units_(steps.size()),
      team_(threads, [this](int member) { work(member); }) {
  stages_.reserve(steps.size());
}

void Executor::run(const Frame& frame) {
  frame_ = frame;
  plan();
  claimed_ = 0;
  finished_ = 0;
  if (!stages_.empty()) team_.run();
}

// Counting is enough to order the work, since no unit can finish before all that its stage needs.
void Executor::plan() {
  stages_.clear();
  for (int64_t index = 0; index < std::ssize(steps_); ++index) {
    const Work work = steps_[index].work(frame_);
    units_[index] = work.units;
    if (work.units == 0) continue;
    const bool shared = work.units > 1 && work.cost >= least_shared_cost;
    Stage* last = stages_.empty() ? nullptr : &stages_.back();
    if (!shared && last != nullptr && !last->shared) {
      last->steps.end = index + 1;
      continue;
    }
    const int64_t first = last == nullptr ? 0 : last->units.end;
    const bool beside_last =
        shared && last != nullptr && last->shared && steps_[last->steps.begin].phase == steps_[index].phase;
    stages_.push_back({{index, index + 1},
                       {first, first + (shared ? work.units : 1)},
                       beside_last ? last->needs : first,
                       work.largest_claim,
                       shared});
  }
}

void Executor::work(int member) {
  uint8_t* workspace = workspaces_ + member * workspace_bytes_;
  for (const Stage& stage : stages_) {
    for (int64_t first = claimed_.load(std::memory_order_relaxed); first < stage.units.end;) {
      // Long claims stream well, and shrinking ones let the threads finish together.
      const int64_t count =
          std::clamp<int64_t>((stage.units.end - first) / (2 * threads_ - 1), 1, stage.largest_claim);
      if (!claimed_.compare_exchange_weak(first, first + count, std::memory_order_relaxed)) continue;
      if (stage.shared) {
        const Step& step = steps_[stage.steps.begin];
        const Range units = {first - stage.units.begin, first - stage.units.begin + count};
        if (finished_.load(std::memory_order_acquire) < stage.needs) {
          wait_for(stage.needs, step.weights ? step.weights(frame_, units) : std::span<const uint8_t>());
        }
        step.run(frame_, units, workspace);
      } else {
        wait_for(stage.needs, {});
        for (int64_t index = stage.steps.begin; index < stage.steps.end; ++index) {
          if (units_[index] > 0) steps_[index].run(frame_, {0, units_[index]}, workspace);
        }
      }
      finished_.fetch_add(count, std::memory_order_release);
      first = claimed_.load(std::memory_order_relaxed);
    }
  }
  wait_for(stages_.back().units.end, {});
}

void Executor::wait_for(int64_t finished, std::span<const uint8_t> weights) const {
  const size_t end = std::min(weights.size(), most_fetched_bytes);
  size_t fetched = 0;
  for (int64_t turn = 0; finished_.load(std::memory_order_acquire) < finished;) {
    if (fetched >= end) back_off(turn++);
    for (const size_t stop = std::min(fetched + 512, end); fetched < stop; fetched += 64) {
      __builtin_prefetch(&weights[fetched], 0, 2);
    }
  }
}

}  // namespace quern::cpu
