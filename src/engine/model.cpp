#include "engine/model.h"

#include "base/printable.h"

namespace quern {

Model::Model(Target target, const TensorSource& source, int threads, const Reporter& reporter) {
  LanguageModel built = build_language_model(source);
  if (!built.unused_tensors.empty()) {
    reporter.warn(fmt::format("{} tensors in the layers, such as {}, are no part of {} and are not used",
                              built.unused_tensors.size(), printable(built.unused_tensors[0]),
                              built.info.architecture));
  }
  info_ = std::move(built.info);
  program_ = load_program(std::move(target), std::move(built.graph), source, threads, reporter);
}

}  // namespace quern
