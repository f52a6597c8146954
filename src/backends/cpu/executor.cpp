#include "backends/cpu/executor.h"

#include <algorithm>
#include <utility>

namespace quern::cpu {
namespace {

// Below this, moving a step's data between cores takes longer than sharing it saves.
constexpr int64_t least_shared_cost = 32 << 10;
// A claim moves a cache line between cores, and starts a new stream of weights.
constexpr int64_t least_claimed_cost = 1 << 20;
// What a waiting thread fetches must still be in its second-level cache when it is needed.
constexpr size_t most_fetched_bytes = 256 << 10;

}  // namespace

Executor::Executor(std::span<const Step> steps, std::shared_ptr<Team> team, uint8_t* workspaces,
                   int64_t workspace_bytes, bool profiled)
    : steps_(steps),
      threads_(team->size()),
      workspaces_(workspaces),
      workspace_bytes_(workspace_bytes),
      work_(steps.size()),
      events_(profiled ? threads_ : 0),
      lines_(threads_ + 1),
      team_(std::move(team)) {
  phases_.reserve(steps.size() + 1);
  shared_.reserve(steps.size());
  for (auto& events : events_) events.reserve(steps.size());  // a thread's job must not throw
}

void Executor::run(const Frame& frame) {
  frame_ = frame;
  if (!events_.empty()) start_ = std::chrono::steady_clock::now();
  for (auto& events : events_) events.clear();
  plan();
  for (Line& line : lines_) line.claimed.store(0, std::memory_order_relaxed);
  finished_ = 0;
  team_->run(job_);
}

std::vector<quern_plugin_event> Executor::events() const {
  std::vector<quern_plugin_event> all;
  for (const auto& events : events_) all.insert(all.end(), events.begin(), events.end());
  return all;
}

void Executor::run_units(int64_t step, Range units, int member) {
  uint8_t* workspace = workspaces_ + member * workspace_bytes_;
  if (events_.empty()) return steps_[step].run(frame_, units, workspace);
  const auto now = [&] {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count();
  };
  std::vector<quern_plugin_event>& events = events_[member];
  if (events.empty() || events.back().step != step) {
    const kit::KernelId kernel = work_[step].kernel >= 0 ? work_[step].kernel : steps_[step].info.kernels[0];
    events.push_back({static_cast<int32_t>(step), kernel, member, now()});
  }
  steps_[step].run(frame_, units, workspace);
  events.back().end = now();
}

// Counting is enough to order the work, since no unit can finish before all that its phase needs.
void Executor::plan() {
  phases_.assign(1, {});
  shared_.clear();
  int64_t ends[2] = {};  // of the shared line, and of the threads' own
  for (int64_t index = 0; index < std::ssize(steps_); ++index) {
    const Step& step = steps_[index];
    const Work& work = work_[index] = step.work(frame_);
    if (work.units == 0) continue;
    if (work.units == 1 || work.cost < least_shared_cost) {
      Range& small = phases_.back().small_steps;
      small = {phases_.back().has_small_steps() ? small.begin : index, index + 1};
      continue;
    }
    if (shared_.empty() || phases_.back().has_small_steps() || shared_.back().step->phase != step.phase) {
      phases_.push_back({phases_.back().done(), phases_.back().done()});
    }
    phases_.back().shared_done += work.units;
    const int lines = work.in_shares ? threads_ : 1;
    int64_t& end = ends[lines > 1 ? 1 : 0];
    const Range span = {end, end + divide_up(work.units, lines)};
    end = span.end;
    const int64_t claims = round_up(divide_up(work.cost, least_claimed_cost), threads_);
    shared_.push_back({&step, phases_.size() - 1, work.units, lines, span, divide_up(work.units, claims),
                       work.largest_claim});
  }
}

void Executor::work(int member) {
  if (member == 0) run_small_steps(phases_[0], member);
  int64_t unreported = 0;
  for (const SharedStep& shared : shared_) {
    const Phase& phase = phases_[shared.phase];
    int tried = 0;
    for (Range units = claim(shared, member, tried); units.begin < units.end;
         units = claim(shared, member, tried)) {
      if (unreported == 0 && finished_.load(std::memory_order_acquire) < phase.needs) {
        wait_for(phase.needs, shared.step->weights ? shared.step->weights(frame_, units) : Weights());
      }
      run_units(shared.step - steps_.data(), units, member);
      unreported += units.end - units.begin;
    }
    if (unreported == 0 || (&shared != &shared_.back() && (&shared + 1)->phase == shared.phase)) continue;
    const int64_t count = std::exchange(unreported, 0);
    if (finished_.fetch_add(count, std::memory_order_acq_rel) + count == phase.shared_done) {
      run_small_steps(phase, member);
    }
  }
  wait_for(phases_.back().done(), {});
}

// Long claims stream well, and shrinking ones let the threads finish together.
Range Executor::claim(const SharedStep& shared, int member, int& lines_tried) {
  for (; lines_tried < shared.lines; ++lines_tried) {
    const int share = (member + lines_tried) % shared.lines;
    std::atomic<int64_t>& claimed = lines_[shared.lines > 1 ? share : threads_].claimed;
    const int64_t offset = share * (shared.span.end - shared.span.begin) - shared.span.begin;
    for (int64_t first = claimed.load(std::memory_order_relaxed); first < shared.span.end;) {
      const int64_t left = shared.span.end - first;
      const int64_t part = left / (shared.lines > 1 ? 2 : 2 * threads_ - 1);
      const int64_t count = std::min({std::max(part, shared.smallest_claim), shared.largest_claim, left});
      if (!claimed.compare_exchange_weak(first, first + count, std::memory_order_relaxed)) continue;
      if (first + offset < shared.units)
        return {first + offset, std::min(first + offset + count, shared.units)};
      first += count;  // the last shares may be short
    }
  }
  return {};
}

void Executor::run_small_steps(const Phase& phase, int member) {
  if (!phase.has_small_steps()) return;
  for (int64_t index = phase.small_steps.begin; index < phase.small_steps.end; ++index) {
    if (work_[index].units > 0) run_units(index, {0, work_[index].units}, member);
  }
  finished_.fetch_add(1, std::memory_order_release);
}

void Executor::wait_for(int64_t finished, Weights weights) const {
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
