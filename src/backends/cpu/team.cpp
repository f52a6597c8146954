#include "backends/cpu/team.h"

#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/processor.h"

namespace quern::cpu {

void back_off(int64_t turn) {
  if (turn < 1000) {
    spin_pause();
  } else {
    std::this_thread::yield();
  }
}

Team::Team(int threads) {
  helpers_.reserve(threads);
  try {
    for (int member = 1; member < threads; ++member) helpers_.emplace_back([this, member] { help(member); });
  } catch (const std::exception& error) {
    disband();
    fail(Code::out_of_memory, "cannot start {} threads: {}; ask for fewer", threads, error.what());
  }
}

void Team::begin_round() {
  ++round_;
  if (asleep_ == 0) return;
  const std::scoped_lock lock(sleep_);
  woken_.notify_all();
}

// Not by atomic::wait: where there is no futex, as on Windows, libstdc++ 12 can miss its notification.
void Team::await_round_after(uint32_t seen) {
  // Long enough to outlast sampling, so that generation never waits for a thread to wake.
  constexpr std::chrono::milliseconds patience(1);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (int64_t turn = 0; std::chrono::steady_clock::now() < deadline; ++turn) {
    if (round_ != seen) return;
    back_off(turn);
  }
  std::unique_lock lock(sleep_);
  ++asleep_;
  woken_.wait(lock, [&] { return round_ != seen; });
  --asleep_;
}

void Team::disband() {
  disbanded_ = true;
  begin_round();
  for (std::thread& helper : helpers_) helper.join();
}

void Team::run(const Job& job) {
  job_ = &job;
  open_ = true;
  begin_round();
  job(0);
  open_ = false;
  for (int64_t turn = 0; inside_ != 0; ++turn) back_off(turn);
}

void Team::help(int member) {
  for (uint32_t seen = 0;;) {
    await_round_after(seen);
    seen = round_;
    if (disbanded_) return;
    ++inside_;
    if (open_) (*job_)(member);
    --inside_;
  }
}

}  // namespace quern::cpu
