#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "backends/cpu/step.h"
#include "backends/cpu/team.h"

namespace quern::cpu {

// Runs steps on a team. All of a run's units of work are numbered in one line: threads claim ranges of it
// from one counter, and count finished units on another. There are no barriers: a thread waits only when what
// it has claimed needs results that are not yet finished, and one that is asleep holds nobody up.
class Executor {
 public:
  // The steps are in order of phase. `workspaces` holds `workspace_bytes` for each thread.
  Executor(std::span<const Step> steps, int threads, uint8_t* workspaces, int64_t workspace_bytes);

  void run(const Frame& frame);

 private:
  // One step to share; or steps too small for that, which one thread runs in order as a single unit.
  struct Stage {
    Range steps;
    Range units;
    int64_t needs;  // it may start when this many units are finished
    int64_t largest_claim;
    bool shared;
  };

  void plan();
  void work(int member);
  void wait_for(int64_t finished, std::span<const uint8_t> weights) const;

  std::span<const Step> steps_;
  int threads_;
  uint8_t* workspaces_;
  int64_t workspace_bytes_;
  Frame frame_;
  std::vector<int64_t> units_;  // of each step
  std::vector<Stage> stages_;
  alignas(128) std::atomic<int64_t> claimed_ = 0;
  alignas(128) std::atomic<int64_t> finished_ = 0;
  alignas(128) Team team_;
};

}  // namespace quern::cpu
