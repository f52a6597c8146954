// What decides whether a recording of one run can serve another.
#pragma once

#include "backends/kit/instance_plan.h"

namespace quern::kit {

// For each symbol: does any launch depend on it? A page table's length is no launch's business.
std::vector<bool> symbols_in_launches(const ir::Graph& graph);

// For each step: does it change the state, or lead to a wanted output? `outputs` holds their buffers.
std::vector<bool> needed_steps(std::span<const Access> steps, std::span<const Buffer> buffers,
                               std::span<const int> outputs, const std::vector<bool>& wanted_outputs);

}  // namespace quern::kit
