#pragma once

#include <quern/diagnose.h>

#include "formats/tensor_source.h"
#include "runtime/registry.h"
#include "runtime/workload.h"

namespace quern::api {

// What quern_verify() does once it has a graph and its runs.
std::string verify_workload(const Registry& registry, const Workload& workload, const TensorSource& source,
                            const quern_verify_options& given);

}  // namespace quern::api
