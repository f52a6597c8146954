#pragma once

#include <deque>
#include <future>

#include "ir/run_check.h"
#include "runtime/program.h"

namespace quern {

// A program's state, scratch memory and threads. For one thread at a time.
class Instance {
 public:
  // `guarded` is QUERN_INSTANCE_GUARDED.
  Instance(std::shared_ptr<const Program> program, ir::Sizes bounds, int threads, bool guarded = false);

  const Program& program() const { return *program_; }

  // Blocks until the outputs are written. Each array is dense, in its value's shape at these sizes. A symbol
  // may be 0, and then what depends on it costs nothing. An output that the program may skip is null if it is
  // not wanted.
  void run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs);

  // How many parts can work at once, each on another run: all if they are on different machines, or else one.
  int64_t stages() const { return lanes_.size() > 1 ? std::ssize(parts_) : 1; }
  // As run(), but only the outputs are needed afterwards, and may not be written before finish(). Each part
  // takes the runs in order. If one fails, all that are under way are dropped.
  void start(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs);
  void finish();

 private:
  struct PartInstance {
    const Part* part;
    std::unique_ptr<quern_plugin_instance, void (*)(quern_plugin_instance*)> handle;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };
  // The memory of one run.
  struct Lane {
    PageBuffer staging;
    std::vector<void*> homes;  // of each value that enters or leaves a part
    std::vector<int64_t> sizes;
    std::vector<void*> outputs;
    std::vector<std::vector<uint8_t>> kept_inputs;
    std::vector<std::promise<void>> passed;    // each part
    std::vector<std::future<void>> may_enter;  // each part: the last run's `passed`, if that is under way
  };

  void prepare(Lane& lane, ir::Sizes sizes, std::span<const void* const> inputs,
               std::span<void* const> outputs);
  void run_parts(Lane& lane);
  void drop_all();
  void run_part(PartInstance& instance, const Lane& lane);

  std::shared_ptr<const Program> program_;
  ir::RunCheck check_;
  std::vector<bool> may_skip_;  // for each output
  std::vector<PartInstance> parts_;
  std::vector<Lane> lanes_;
  size_t last_lane_ = 0;
  bool last_is_held_ = false;                // it gets a thread only if another follows
  std::deque<std::future<void>> under_way_;  // oldest first
};

}  // namespace quern
