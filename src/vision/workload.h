#pragma once

#include <string_view>

#include "formats/tensor_source.h"
#include "runtime/workload.h"

namespace quern {

bool is_image_architecture(std::string_view architecture);
// It reads no tensor data, and fails as loading would.
Workload image_workload(const TensorSource& source);

}  // namespace quern
