// The options that several of the C API's functions take, in the library's own terms.
#pragma once

#include <quern/quern.h>

#include "engine/context_options.h"
#include "runtime/target.h"

namespace quern::api {

GpuOptions gpu_options(int64_t gpu_layers, int64_t gpu_memory);
GpuOptions gpu_options(const quern_model_options& given);
LanguageModelOptions model_options(const char* cache_type);
ContextOptions context_options(const quern_context_options& given);

}  // namespace quern::api
