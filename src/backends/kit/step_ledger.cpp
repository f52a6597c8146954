#include "backends/kit/step_ledger.h"

#include <algorithm>
#include <utility>

namespace quern::kit {

StepLedger::StepLedger(const ir::Graph& whole, const Switches& rows, std::vector<Group> fused)
    : graph(whole),
      switches(rows),
      groups(std::move(fused)),
      homes(whole.size(), no_buffer),
      absorbed_(whole.size()) {}

KernelId StepLedger::use(KernelId row) {
  if (std::ranges::count(rows_, row) == 0) rows_.push_back(row);
  return row;
}

std::optional<KernelId> StepLedger::use_if_on(std::string_view row) {
  const std::optional<KernelId> id = switches.usable(row);
  return id ? std::optional(use(*id)) : id;
}

int StepLedger::new_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size()) - 1;
}

int StepLedger::new_scratch(std::function<int64_t(ir::Sizes)> bytes) {
  return write_buffer(new_buffer({Pool::scratch, std::move(bytes)}));
}

int StepLedger::write(ir::Id id) {
  return homes[id] =
             new_scratch([type = &graph[id].type](ir::Sizes bounds) { return 4 * type->elements(bounds); });
}

void StepLedger::close_step(ir::Id node, StepInfo& info, Access& access) {
  info = {node, std::exchange(rows_, {})};
  access = std::exchange(access_, {});
}

std::vector<int> StepLedger::output_buffers() const {
  std::vector<int> found(graph.outputs().size());
  std::ranges::transform(graph.outputs(), found.begin(), [&](ir::Id output) { return homes[output]; });
  return found;
}

}  // namespace quern::kit
