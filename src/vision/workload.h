#pragma once

#include "formats/tensor_source.h"
#include "runtime/workload.h"

namespace quern {

// It reads no tensor data, and fails as loading would.
Workload image_workload(const TensorSource& source);

}  // namespace quern
