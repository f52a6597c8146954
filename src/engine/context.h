#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/context_options.h"
#include "engine/kv_pages.h"
#include "engine/model.h"
#include "engine/recall.h"
#include "runtime/instance.h"

namespace quern {

struct BatchEntry {
  int32_t token = 0;
  int32_t sequence = 0;
  bool wants_logits = false;
};

inline int64_t common_length(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Sequences of tokens and their KV cache. For one thread at a time.
class Context {
 public:
  Context(std::shared_ptr<const Model> model, ContextOptions options, const Reporter& reporter);

  const Model& model() const { return *model_; }
  const ContextOptions& options() const { return options_; }  // with the defaults filled in

  // Appends each entry to its sequence, in steps of at most batch_tokens. `logits` gets a row of the
  // vocabulary's size for each entry that wants one. A bad token or a full context fails before anything
  // changes. `keep_going` is asked before each step, with the entries done: on false this fails with
  // Code::cancelled, and the steps before stay in the cache.
  void evaluate(std::span<const BatchEntry> batch, std::span<float> logits,
                const std::function<bool(size_t done)>& keep_going = {});
  // The same, but a row holds only the `count` likeliest tokens, in find_likeliest()'s order: their ids in
  // `tokens` and their `logits`. Up to the model's candidate_count(), no other logits leave the device.
  void evaluate_likeliest(std::span<const BatchEntry> batch, int64_t count, std::span<int32_t> tokens,
                          std::span<float> logits, const std::function<bool(size_t done)>& keep_going = {});

  std::span<const int32_t> tokens(int sequence) const;
  // Forgets all but the first `length` tokens. A model that forgets may have to read some of those again,
  // which the sequence's next evaluation does first.
  void truncate(int sequence, int64_t length);
  // Of tokens(), those that need not be read again.
  int64_t cached_tokens(int sequence) const;
  // Keeps a later truncation to the present length, or a little past it, cheap.
  void checkpoint(int sequence);

  // Only a model that never forgets has nothing but pages.
  bool can_share() const { return !model_->info().forgets(); }
  // If another sequence holds more of `wanted` in whole pages than this one does, this one becomes that
  // start.
  void share_longest(int sequence, std::span<const int32_t> wanted);

  // Do several machines each work on a step of one batch at once? Then long batches are faster.
  bool overlaps_steps() const { return instance_.stages() > 1; }

 private:
  using Outputs = std::array<void*, Model::output_count>;

  void check_sequence(int sequence) const;
  void check_batch(std::span<const BatchEntry> batch, int64_t row_length, size_t room);
  std::span<const BatchEntry> next_step(std::span<const BatchEntry> batch, size_t done) const;
  void catch_up(const std::function<bool(size_t)>& keep_going);
  void rewind(int sequence, int64_t length);
  // Calls run(entries) for each step of the batch.
  template <class Run>
  void in_steps(std::span<const BatchEntry> batch, const std::function<bool(size_t)>& keep_going, Run run);
  void step(std::span<const BatchEntry> batch, const Outputs& outputs);
  void finish_steps();
  void undo_unfinished();
  void list_inputs(std::span<const BatchEntry> batch);
  std::vector<int32_t>& extra(decoder::ExtraInput input) { return extras_[static_cast<size_t>(input)]; }

  std::shared_ptr<const Model> model_;
  ContextOptions options_;
  Instance instance_;
  KvPages pages_;
  std::vector<std::vector<int32_t>> tokens_;
  std::vector<Recall> recalls_;
  std::vector<int64_t> sizes_;  // of the symbols
  // Kept between steps for their capacity.
  std::vector<std::vector<int32_t>> inputs_;
  std::array<std::vector<int32_t>, decoder::extra_input_count> extras_;
  std::vector<const void*> addresses_;
  std::vector<int32_t> table_starts_;
  std::vector<int64_t> step_starts_;
  struct Before {
    int sequence;
    int64_t cached;
    size_t held;
  };
  std::vector<Before> unfinished_;  // the lengths before each step that may not have finished
  std::vector<int64_t> added_;
  std::vector<int32_t> step_tokens_;
  std::vector<float> step_logits_;
};

}  // namespace quern
