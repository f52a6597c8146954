#include "engine/model.h"

namespace quern {

Model::Model(std::shared_ptr<Device> device, const TensorSource& source, int threads,
             const Reporter& reporter) {
  LanguageModel built = build_language_model(source);
  info_ = std::move(built.info);
  auto program = std::make_shared<Program>(std::move(device), std::move(built.graph), reporter);
  program->load_weights(source, threads, reporter);
  program_ = std::move(program);
}

}  // namespace quern
