#pragma once

#include <memory>

#include "base/reporter.h"
#include "formats/tensor_source.h"
#include "models/language_model.h"
#include "runtime/program.h"

namespace quern {

// A language model whose weights are on a device. Immutable: any number of contexts and threads may share it,
// and it does not need its source once made.
class Model {
 public:
  // `threads` do the loading; 0 means default_thread_count().
  Model(Target target, const TensorSource& source, int threads, const Reporter& reporter);

  const LanguageModelInfo& info() const { return info_; }
  const DeviceInfo& device() const { return program_->target().info(); }
  const std::shared_ptr<const Program>& program() const { return program_; }

 private:
  LanguageModelInfo info_;
  std::shared_ptr<const Program> program_;
};

}  // namespace quern
