#include <quern/worker.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"
#include "api/task.h"

using namespace quern;
using namespace quern::api;

quern_status quern_model_load(const quern_runtime* runtime, const quern_source* source,
                              const quern_model_options* options, quern_model** model, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(model, "model");
    const auto given = read_struct(options, "options");
    const TensorSource& tensors = *required(source, "source")->tensors();
    require_task(tensors, Task::text);
    Target target = required(runtime, "runtime")->registry.open(or_empty(given.device), gpu_options(given));
    const ContextOptions context = context_options(read_struct(given.context, "options.context"));
    result = new quern_model{std::make_shared<const Model>(std::move(target), tensors, given.threads,
                                                           reporter_from(given.reporter), context,
                                                           model_options(given.cache_type))};
  });
}

void quern_model_free(quern_model* model) { delete model; }

quern_status quern_model_ping(const quern_model* model, quern_error** error) {
  return guarded(error, [&] { required(model, "model")->model->program()->target().ping(); });
}

quern_status quern_model_get_info(const quern_model* model, quern_model_info* info, quern_error** error) {
  return guarded(error, [&] {
    const Model& loaded = *required(model, "model")->model;
    write_struct(info,
                 {.architecture = loaded.info().architecture.c_str(),
                  .device = loaded.device().name.c_str(),
                  .device_description = loaded.device().description.c_str(),
                  .device_variant = loaded.device().variant.c_str(),
                  .vocabulary_size = loaded.info().vocabulary_size,
                  .trained_context = loaded.info().trained_context,
                  .parameters = loaded.info().parameters,
                  .weight_bytes = loaded.info().weight_bytes},
                 "info");
  });
}
