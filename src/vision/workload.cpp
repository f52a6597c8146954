#include "vision/workload.h"
#include "base/error.h"

namespace quern {

bool is_image_architecture(std::string_view) { return false; }
Workload image_workload(const TensorSource&) { fail(Code::unsupported, "this is not built yet"); }

}  // namespace quern
