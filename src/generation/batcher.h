// Continuous batching: each step gives every running job its next token, or a piece of its prompt.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "generation/generation.h"

namespace quern {

struct BatcherCounts {
  int64_t running_jobs = 0;
  int64_t waiting_jobs = 0;
  int64_t steps = 0;
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;
  double busy_seconds = 0;
};

// It has a thread of its own, and any others may use it.
class Batcher {
 public:
  struct Job;

  Batcher(Context context, std::shared_ptr<const ReplyVocabulary> vocabulary);
  ~Batcher();

  const ContextOptions& options() const { return context_.options(); }
  BatcherCounts counts() const;

  std::shared_ptr<Job> start(std::span<const int32_t> prompt, const GenerateOptions& options,
                             bool goes_first);
  void cancel(Job& job);
  // The job's next token, if one comes in time. After its last, this throws its failure if it had one.
  std::optional<TokenEvent> next(Job& job, double seconds);
  // Once it has finished, and its tokens have been taken.
  std::optional<GenerateResult> result(const Job& job) const;

 private:
  struct Slot {
    std::shared_ptr<Job> job;
    int64_t last_step = 0;
  };

  void work();
  bool admit();
  int slot_for(const Job& job) const;
  bool gains_by_waiting(const Job& job, int sequence) const;
  void begin(Job& job, int sequence);
  void fill_batch();
  void step();
  void publish(double seconds);

  // The thread's own.
  Context context_;
  std::shared_ptr<const ReplyVocabulary> vocabulary_;
  std::vector<Slot> slots_;
  std::vector<int> order_;  // the slots that have jobs, oldest first
  std::vector<BatchEntry> batch_;
  std::vector<Job*> members_;  // of the batch
  LogitRows rows_;
  int64_t prompt_budget_ = efficient_step;
  BatcherCounts own_counts_;

  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::condition_variable stepped_;  // one for all jobs, so that a step wakes their readers in one call
  std::deque<std::shared_ptr<Job>> waiting_;
  BatcherCounts counts_;
  bool is_closing_ = false;

  std::thread thread_;
};

}  // namespace quern
