// A vector for each text: the model's last states, pooled.
#pragma once

#include <optional>

#include "engine/context.h"

namespace quern {

// What is not given is as the model's files say.
struct EmbedderOptions {
  ContextOptions context;
  Pooling pooling = Pooling::unknown;
  std::optional<bool> normalises;
};

// For one thread at a time.
class Embedder {
 public:
  // The model gives states.
  Embedder(const std::shared_ptr<const Model>& model, const EmbedderOptions& options,
           const Reporter& reporter);

  const Model& model() const { return context_.model(); }
  int64_t most_tokens() const { return context_.options().context_tokens; }
  Pooling pooling() const { return pooling_; }
  bool normalises() const { return normalises_; }

  // `vectors` gets a row for each text.
  void embed(std::span<const std::span<const int32_t>> texts, std::span<float> vectors,
             const Reporter& reporter);

 private:
  void embed_together(std::span<const std::span<const int32_t>> texts, std::span<float> vectors,
                      const std::function<bool(size_t)>& keep_going);

  Context context_;
  Pooling pooling_;
  bool normalises_;
};

}  // namespace quern
