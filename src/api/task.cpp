#include "api/task.h"

#include <array>

#include "engine/workload.h"
#include "models/image_model.h"
#include "speech/recogniser.h"
#include "vision/workload.h"

namespace quern::api {
namespace {

std::string architecture_of(const TensorSource& source) {
  return source.metadata().string("general.architecture").value_or("");
}

}  // namespace

Task task_of(const TensorSource& source) {
  const std::string architecture = architecture_of(source);
  if (architecture == "whisper" || architecture == "parakeet") return Task::speech;
  if (is_encoder(architecture)) return Task::embedding;
  return is_image_architecture(architecture) ? Task::image : Task::text;
}

void require_task(const TensorSource& source, Task task) {
  constexpr std::array kinds = {"a language model", "a speech model", "an image model", "an embedding model"};
  constexpr std::array commands = {"run", "transcribe", "classify", "embed"};
  const Task found = task_of(source);
  if (found == task || (found == Task::text && task == Task::embedding)) return;
  if (found == Task::text) build_language_model(source);  // it may be no model at all
  fail(Code::unsupported, "{} is {}, and this needs {}: use `quern {}`", architecture_of(source),
       kinds[static_cast<size_t>(found)], kinds[static_cast<size_t>(task)],
       commands[static_cast<size_t>(found)]);
}

Workload workload_of(const TensorSource& source, const ContextOptions& options, const Reporter& reporter,
                     const LanguageModelOptions& model_options) {
  switch (task_of(source)) {
    case Task::speech:
      return architecture_of(source) == "whisper" ? whisper_workload(source) : parakeet_workload(source);
    case Task::image: return image_workload(source);
    case Task::text:
    case Task::embedding: break;
  }
  return language_workload(source, options, reporter, model_options);
}

}  // namespace quern::api
