#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace quern::cpu {

// Threads that help their owner with one job at a time. Between jobs they spin briefly, and then sleep.
class alignas(128) Team {
 public:
  using Job = std::function<void(int member)>;

  // `threads` counts the owner, who is member 0.
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { disband(); }

  // Runs the job here, and on each helper that wakes before it ends here; returns when all have left it. So
  // the job must be complete when any one member returns from it. It must not throw.
  void run(const Job& job);
  int size() const { return static_cast<int>(helpers_.size()) + 1; }

 private:
  void begin_round();
  void await_round_after(uint32_t seen);
  void help(int member);
  void disband();

  const Job* job_ = nullptr;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> disbanded_ = false;
  std::atomic<int> inside_ = 0;
  std::atomic<int> asleep_ = 0;
  std::mutex sleep_;
  std::condition_variable woken_;
  std::vector<std::thread> helpers_;
};

// One turn of a wait for another thread. After a while it yields, in case that thread needs this core.
void back_off(int64_t turn);

}  // namespace quern::cpu
