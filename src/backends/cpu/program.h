#pragma once

#include <memory>

#include "backends/kit/backend.h"

namespace quern::cpu {

// With `repack`, matrices are packed into memory of the program's own, unless they would not fit there.
std::unique_ptr<kit::Program> compile(const ir::Graph& graph, bool repack, const Reporter& reporter);

}  // namespace quern::cpu
