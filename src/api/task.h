// What a model is for, which decides the command and the functions that run it.
#pragma once

#include "engine/context.h"
#include "formats/tensor_source.h"
#include "runtime/workload.h"

namespace quern::api {

enum class Task : uint8_t { text, speech, image, embedding };

Task task_of(const TensorSource& source);
// Fails, naming the command that does run the model, if it is for another task.
void require_task(const TensorSource& source, Task task);

// Fails, naming every problem, unless quern can run the model. The options matter to language models alone.
Workload workload_of(const TensorSource& source, const ContextOptions& options = {},
                     const Reporter& reporter = {}, const LanguageModelOptions& model_options = {});

}  // namespace quern::api
