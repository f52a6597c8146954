#pragma once

#include "backends/shaders/instance.h"

namespace quern::shaders {

// The first two must outlive it.
std::unique_ptr<kit::Program> make_program(Driver& driver, const ir::Graph& graph, Lowered lowered,
                                           const Abilities& device);

}  // namespace quern::shaders
