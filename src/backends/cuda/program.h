#pragma once

#include "backends/cuda/driver.h"
#include "backends/kit/backend.h"

namespace quern::cuda {

std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu);

}  // namespace quern::cuda
