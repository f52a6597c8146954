#pragma once

#include <memory>
#include <span>
#include <vector>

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

 private:
  struct PartInstance {
    const Part* part;
    std::unique_ptr<quern_plugin_instance, void (*)(quern_plugin_instance*)> handle;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  void run_part(PartInstance& instance, ir::Sizes sizes);

  std::shared_ptr<const Program> program_;
  ir::RunCheck check_;
  PageBuffer staging_;
  std::vector<void*> homes_;    // of each value that enters or leaves a part
  std::vector<bool> may_skip_;  // for each output
  std::vector<PartInstance> parts_;
};

}  // namespace quern
