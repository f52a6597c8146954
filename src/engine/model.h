#pragma once

#include <memory>

#include "base/reporter.h"
#include "engine/context_options.h"
#include "formats/tensor_source.h"
#include "models/language_model.h"
#include "runtime/program.h"

namespace quern {

// The likeliest tokens that a device picks for each row of logits: enough for the usual samplers.
inline constexpr int64_t most_candidates = 128;

// A language model's graph, as compile_to_fit() gives it. If a device with its own memory makes the logits,
// the program has all of Model's outputs, and a run may skip any of them.
std::shared_ptr<Program> compile_language_model(Target target, ir::Graph graph, ir::Sizes bounds, int threads,
                                                const Reporter& reporter);

// A language model whose weights are on a device. Immutable: any number of contexts and threads may share it,
// and it does not need its source once made.
class Model {
 public:
  enum Output : uint8_t { logits, candidate_tokens, candidate_logits, output_count };

  // `threads` do the loading; 0 means default_thread_count(). GPUs keep room for one `intended` context.
  Model(Target target, const TensorSource& source, int threads, const Reporter& reporter,
        const ContextOptions& intended = {}, const LanguageModelOptions& options = {});

  const LanguageModelInfo& info() const { return info_; }
  const DeviceInfo& device() const { return program_->target().info(); }
  const std::shared_ptr<const Program>& program() const { return program_; }
  // The columns of the two outputs after the logits, or 0 if the program has only the logits.
  int64_t candidate_count() const;

 private:
  LanguageModelInfo info_;
  std::shared_ptr<const Program> program_;
};

}  // namespace quern
