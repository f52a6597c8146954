#pragma once

#include <string>

#include "runtime/program.h"

namespace quern {

// What loading the program and making one instance would take, as the JSON that quern_plan() describes.
std::string describe_plan(const Program& program, const TensorSource& source, ir::Sizes bounds, int threads);

}  // namespace quern
