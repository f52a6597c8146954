#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/step.h"
#include "backends/cpu/team.h"

namespace quern::cpu {

// Runs steps on a team. A run's units of work are numbered along lines: one that all threads share, and one
// for each thread, which the others turn to when theirs is empty. Threads claim ranges from each line's
// counter, and count finished units on another. A thread waits only when what it has claimed needs results
// that are not yet finished, and a run does not wait for a helper to wake.
class Executor {
 public:
  // The steps are in order of phase. `workspaces` holds `workspace_bytes` for each thread.
  Executor(std::span<const Step> steps, std::shared_ptr<Team> team, uint8_t* workspaces,
           int64_t workspace_bytes, bool profiled = false);

  const std::shared_ptr<Team>& team() const { return team_; }
  void run(const Frame& frame);
  // Of the last run: one for each step that each thread worked on.
  std::vector<quern_plugin_event> events() const;

 private:
  // Steps that threads share, and then those too small for that. Whoever finishes the last shared unit runs
  // the small ones, while the others go on to fetch their next weights.
  struct Phase {
    int64_t needs = 0;        // it may start when `finished_` is this
    int64_t shared_done = 0;  // `finished_` after the shared steps; the small ones together add one more
    Range small_steps;

    bool has_small_steps() const { return small_steps.end > small_steps.begin; }
    int64_t done() const { return shared_done + (has_small_steps() ? 1 : 0); }
  };

  struct SharedStep {
    const Step* step;
    size_t phase;
    int64_t units;
    int lines;   // 1 for the shared line, or else as many as the threads
    Range span;  // of each line
    int64_t smallest_claim;
    int64_t largest_claim;
  };

  void plan();
  void work(int member);
  Range claim(const SharedStep& shared, int member, int& lines_tried);
  void run_units(int64_t step, Range units, int member);
  void run_small_steps(const Phase& phase, int member);
  void wait_for(int64_t finished, Weights weights) const;

  std::span<const Step> steps_;
  int threads_;
  uint8_t* workspaces_;
  int64_t workspace_bytes_;
  Frame frame_;
  std::vector<Work> work_;  // of each step
  std::chrono::steady_clock::time_point start_;
  std::vector<std::vector<quern_plugin_event>> events_;  // of each thread, if profiled
  std::vector<Phase> phases_;
  std::vector<SharedStep> shared_;
  struct alignas(128) Line {
    std::atomic<int64_t> claimed = 0;
  };
  std::vector<Line> lines_;  // each thread's, and then the shared one
  alignas(128) std::atomic<int64_t> finished_ = 0;
  alignas(128) std::shared_ptr<Team> team_;
  Team::Job job_ = [this](int member) { work(member); };
};

}  // namespace quern::cpu
