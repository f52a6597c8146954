// Keeps track of where values live while a GPU's steps are written. Reads, writes and rows of the kernel
// table that are declared here belong to the next step.
#pragma once

#include <algorithm>

#include "backends/kit/backend.h"
#include "backends/kit/fusion.h"
#include "backends/kit/instance_plan.h"

namespace quern::kit {

class StepLedger {
 public:
  const ir::Graph& graph;
  const Switches& switches;
  const std::vector<Group> groups;

  KernelId use(KernelId row);
  KernelId use(std::string_view row) { return use(switches.required(row)); }
  // Nothing if it is not switched on.
  std::optional<KernelId> use_if_on(std::string_view row);

  // These give buffers. Reading no_value gives none.
  int read(ir::Id id) { return id == ir::no_value ? no_buffer : read_buffer(homes[id]); }
  int read_buffer(int buffer) { return access_.reads.emplace_back(buffer); }
  int write(ir::Id id);
  int write_buffer(int buffer) { return access_.writes.emplace_back(buffer); }
  int new_scratch(std::function<int64_t(ir::Sizes)> bytes);
  void alias(ir::Id id, ir::Id same_bytes) { homes[id] = homes[same_bytes]; }

  bool is_written(ir::Id id) const { return homes[id] != no_buffer; }
  // Its work has gone into an earlier step, and it has no memory.
  void absorb(ir::Id id) { absorbed_[id] = true; }
  bool is_absorbed(ir::Id id) const { return absorbed_[id]; }
  bool is_done(ir::Id id) const { return is_written(id) || is_absorbed(id); }

 protected:
  StepLedger(const ir::Graph& whole, const Switches& rows, std::vector<Group> fused);

  int new_buffer(Buffer buffer);
  // Hands over what has been declared, for a step that makes, or helps to make, `node`.
  void close_step(ir::Id node, StepInfo& info, Access& access);
  std::vector<int> output_buffers() const;

  std::vector<Buffer> buffers;
  std::vector<int> homes;  // each value's buffer

 private:
  std::vector<bool> absorbed_;
  std::vector<KernelId> rows_;
  Access access_;
};

// Each step's `access`, in order.
template <class Step>
std::vector<Access> accesses_of(const std::vector<Step>& steps) {
  std::vector<Access> accesses(steps.size());
  std::ranges::transform(steps, accesses.begin(), &Step::access);
  return accesses;
}

// Where an op's steps are written. An op with one kernel finds that row already in use; one with several
// names them itself.
template <class Builder>
struct Site {
  Builder& steps;
  const Group& group;
  ir::Id id;
  const std::vector<ir::Id>& in;

  const ir::Type& type(size_t operand) const { return steps.graph[in[operand]].type; }
  const ir::Type& made() const { return steps.graph[id].type; }
  int read(size_t operand) const { return steps.read(in[operand]); }
  int write() const { return steps.write(id); }
};

}  // namespace quern::kit
