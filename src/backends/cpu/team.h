#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace quern::cpu {

// Threads that help their owner with one job at a time. Between jobs they spin briefly, and then sleep.
class Team {
 public:
  // `threads` counts the owner, who is member 0. The job must not throw.
  Team(int threads, std::function<void(int member)> job);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { disband(); }

  // Runs the job here, and on each helper that wakes before it ends here; returns when all have left it. So
  // the job must be complete when any one member returns from it.
  void run();

 private:
  void help(int member);
  void disband();

  std::function<void(int)> job_;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> disbanded_ = false;
  std::atomic<int> inside_ = 0;
  std::vector<std::thread> helpers_;
};

// One turn of a wait for another thread. After a while it yields, in case that thread needs this core.
void back_off(int64_t turn);

}  // namespace quern::cpu
