#pragma once

#include <memory>

#include "backends/kit/backend.h"

namespace quern::cpu {

// Matrices are packed into memory of the program's own, unless that is switched off or they would not fit
// there.
std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                      const Reporter& reporter);

}  // namespace quern::cpu
