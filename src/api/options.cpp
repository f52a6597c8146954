#include "api/options.h"

#include "api/boundary.h"
#include "base/ascii.h"
#include "base/printable.h"

#include <limits>

namespace quern::api {

GpuOptions gpu_options(int64_t gpu_layers, int64_t gpu_memory) {
  if (gpu_layers < QUERN_NO_LAYERS) {
    fail(Code::invalid_argument,
         "gpu_layers is {}: give a count, QUERN_ALL_LAYERS, QUERN_NO_LAYERS, or 0 for as many as fit",
         gpu_layers);
  }
  if (gpu_memory < 0) {
    fail(Code::invalid_argument, "gpu_memory is {}: give a count of bytes, or 0 for what is free",
         gpu_memory);
  }
  GpuOptions options;
  if (gpu_layers == QUERN_NO_LAYERS) options.layers = 0;
  if (gpu_layers == QUERN_ALL_LAYERS) options.layers = std::numeric_limits<int64_t>::max();
  if (gpu_layers > 0) options.layers = gpu_layers;
  if (gpu_memory > 0) options.memory = gpu_memory;
  return options;
}

GpuOptions gpu_options(const quern_model_options& given) {
  check_flags(given.flags, QUERN_CPU_EXPERTS);
  GpuOptions options = gpu_options(given.gpu_layers, given.gpu_memory);
  options.cpu_experts = (given.flags & QUERN_CPU_EXPERTS) != 0;
  return options;
}

LanguageModelOptions model_options(const char* cache_type) {
  const std::string type = ascii_lower(or_empty(cache_type));
  if (!type.empty() && type != "f16" && type != "q8_0")
    fail(Code::invalid_argument, "there is no cache type {}: give f16 or q8_0", printable(type));
  return {.byte_cache = type == "q8_0"};
}

ContextOptions context_options(const quern_context_options& given) {
  return {.context_tokens = given.context_tokens,
          .batch_tokens = given.batch_tokens,
          .sequences = given.sequences,
          .threads = given.threads};
}

}  // namespace quern::api
