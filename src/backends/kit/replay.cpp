#include "backends/kit/replay.h"

#include <algorithm>

namespace quern::kit {

std::vector<bool> symbols_in_launches(const ir::Graph& graph) {
  std::vector<bool> matters(graph.symbols().size());
  for (ir::Id id = 0; id < graph.size(); ++id) {
    std::span<const ir::Id> operands = graph[id].operands;
    if (graph[id].as<ir::Attention>() != nullptr) operands = operands.first(4);  // sinks have no symbol
    for (const ir::Id operand : operands) {
      if (const ir::Dim& dim = graph[operand].type.shape[0]; !dim.fixed()) matters[dim.symbol] = true;
    }
  }
  return matters;
}

std::vector<bool> needed_steps(std::span<const Access> steps, std::span<const Buffer> buffers,
                               std::span<const int> outputs, const std::vector<bool>& wanted_outputs) {
  std::vector<bool> wanted(buffers.size());
  for (size_t buffer = 0; buffer < wanted.size(); ++buffer)
    wanted[buffer] = buffers[buffer].pool == Pool::state;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (wanted_outputs[index]) wanted[outputs[index]] = true;
  }
  std::vector<bool> needed(steps.size());
  for (size_t index = needed.size(); index-- > 0;) {
    needed[index] = std::ranges::any_of(steps[index].writes, [&](int buffer) { return wanted[buffer]; });
    for (const int buffer : steps[index].reads) wanted[buffer] = wanted[buffer] || needed[index];
  }
  return needed;
}

}  // namespace quern::kit
