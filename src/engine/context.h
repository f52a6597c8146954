#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/kv_pages.h"
#include "engine/model.h"
#include "runtime/instance.h"

namespace quern {

struct ContextOptions {
  int64_t context_tokens = 0;  // of each sequence; 0: as trained, up to 8,192
  int64_t batch_tokens = 0;    // the most that one step takes; 0: 512
  int sequences = 1;
  int threads = 0;  // 0: default_thread_count()
};

// With the defaults filled in. Fails for any that is out of range.
ContextOptions resolved(ContextOptions options, const LanguageModelInfo& model, const Reporter& reporter);
// Of each of a decoder's symbols, for resolved options.
std::vector<int64_t> bounds_for(const ContextOptions& options);

struct BatchEntry {
  int32_t token = 0;
  int32_t sequence = 0;
  bool wants_logits = false;
};

// Sequences of tokens and their KV cache. For one thread at a time.
class Context {
 public:
  Context(std::shared_ptr<const Model> model, ContextOptions options, const Reporter& reporter);

  const Model& model() const { return *model_; }
  const ContextOptions& options() const { return options_; }  // with the defaults filled in

  // Appends each entry to its sequence, in steps of batch_tokens. `logits` gets a row of the vocabulary's
  // size for each entry that wants one. A bad token or a full context fails before anything changes.
  // `keep_going` is asked before each step, with the entries done: on false this fails with Code::cancelled,
  // and the steps before stay in the cache.
  void evaluate(std::span<const BatchEntry> batch, std::span<float> logits,
                const std::function<bool(size_t done)>& keep_going = {});

  std::span<const int32_t> tokens(int sequence) const;
  // Forgets all but the first `length` tokens.
  void truncate(int sequence, int64_t length);

 private:
  void check_sequence(int sequence) const;
  void check_batch(std::span<const BatchEntry> batch, size_t logit_count) const;
  int64_t step(std::span<const BatchEntry> batch, float* logits);

  std::shared_ptr<const Model> model_;
  ContextOptions options_;
  Instance instance_;
  KvPages pages_;
  std::vector<std::vector<int32_t>> tokens_;
  std::vector<std::vector<int32_t>> inputs_;  // kept between steps for their capacity
  std::vector<int32_t> table_starts_;
};

}  // namespace quern
