#include "generation/batcher.h"

#include <algorithm>
#include <utility>

namespace quern {

struct Batcher::Job {
  explicit Job(Generation made) : generation(std::move(made)) {}

  // The thread's own.
  Generation generation;
  bool has_begun = false;
  std::optional<TokenEvent> chosen;
  std::exception_ptr thrown;

  std::atomic<bool> is_cancelled = false;

  // Under the mutex.
  std::deque<TokenEvent> events;
  std::optional<GenerateResult> result;
  std::exception_ptr failure;
};

Batcher::Batcher(Context context, std::shared_ptr<const ReplyVocabulary> vocabulary)
    : context_(std::move(context)),
      vocabulary_(std::move(vocabulary)),
      slots_(options().sequences),
      thread_([this] { work(); }) {}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

BatcherCounts Batcher::counts() const {
  const std::lock_guard lock(mutex_);
  BatcherCounts counts = counts_;
  counts.waiting_jobs = std::ssize(waiting_);
  return counts;
}

std::shared_ptr<Batcher::Job> Batcher::start(std::span<const int32_t> prompt, const GenerateOptions& options,
                                             bool goes_first) {
  auto job = std::make_shared<Job>(Generation(context_, *vocabulary_, prompt, options));
  const std::lock_guard lock(mutex_);
  waiting_.insert(goes_first ? waiting_.begin() : waiting_.end(), job);
  arrived_.notify_one();
  return job;
}

void Batcher::cancel(Job& job) {
  job.is_cancelled = true;
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](const std::shared_ptr<Job>& other) { return other.get() == &job; });
}

std::optional<TokenEvent> Batcher::next(Job& job, double seconds) {
  std::unique_lock lock(mutex_);
  stepped_.wait_for(lock, std::chrono::duration<double>(seconds),
                    [&] { return !job.events.empty() || job.result || job.failure; });
  if (job.events.empty()) {
    if (job.failure) std::rethrow_exception(job.failure);
    return std::nullopt;
  }
  TokenEvent event = std::move(job.events.front());
  job.events.pop_front();
  return event;
}

std::optional<GenerateResult> Batcher::result(const Job& job) const {
  const std::lock_guard lock(mutex_);
  return job.events.empty() ? job.result : std::nullopt;
}

void Batcher::work() {
  order_.reserve(slots_.size());
  while (admit()) {
    const auto start = std::chrono::steady_clock::now();
    try {
      step();
    } catch (...) {
      for (Job* job : members_) job->thrown = std::current_exception();
    }
    publish(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

// Waits until there is work. False if the batcher is closing.
bool Batcher::admit() {
  std::unique_lock lock(mutex_);
  std::erase_if(order_, [&](int sequence) {
    std::shared_ptr<Job>& job = slots_[sequence].job;
    if (job->is_cancelled || job->result || job->failure) job.reset();
    return !job;
  });
  counts_.running_jobs = std::ssize(order_);
  arrived_.wait(lock, [&] { return is_closing_ || !order_.empty() || !waiting_.empty(); });
  for (; !waiting_.empty() && order_.size() < slots_.size(); waiting_.pop_front()) {
    order_.push_back(slot_for(*waiting_.front()));
    slots_[order_.back()].job = std::move(waiting_.front());
  }
  counts_.running_jobs = std::ssize(order_);
  return !is_closing_;
}

// The free slot whose conversation the job goes on with, or else the one that has been idle longest. A slot
// that has only a start in common is left for its own conversation, if that start can be shared instead.
int Batcher::slot_for(const Job& job) const {
  const bool can_share = context_.can_share();
  std::pair<int64_t, int64_t> best_merit = {-1, 0};
  int best = 0;
  for (int sequence = 0; sequence < std::ssize(slots_); ++sequence) {
    if (slots_[sequence].job) continue;
    const auto held = context_.tokens(sequence);
    const int64_t common = common_length(held, job.generation.reusable());
    const bool goes_on = common * (can_share ? 2 : 8) >= std::ssize(held);
    const std::pair merit = {goes_on ? common : 0, -slots_[sequence].last_step};
    if (merit > best_merit) best_merit = merit, best = sequence;
  }
  return best;
}

// Is an older job about to read pages that this one could share?
bool Batcher::gains_by_waiting(const Job& job, int sequence) const {
  const auto pages = [&](std::span<const int32_t> other) {
    return common_length(other, job.generation.reusable()) / ir::page_tokens;
  };
  const int64_t own = pages(context_.tokens(sequence));
  for (const int older : order_) {
    if (older == sequence || !context_.can_share()) break;
    const Job& other = *slots_[older].job;
    if (other.has_begun && other.generation.is_reading_prompt() &&
        pages(other.generation.reusable()) > std::max(own, pages(context_.tokens(older))))
      return true;
  }
  return false;
}

void Batcher::begin(Job& job, int sequence) {
  context_.share_longest(sequence, job.generation.reusable());
  job.generation.start(context_, sequence);
  job.has_begun = true;
  own_counts_.reused_tokens += job.generation.result().reused_tokens;
}

// Replies come first. Prompts share what is left of a step that keeps those replies flowing.
void Batcher::fill_batch() {
  batch_.clear();
  members_.clear();
  for (const int sequence : order_) {
    Job& job = *slots_[sequence].job;
    if (job.generation.is_reading_prompt()) continue;
    members_.push_back(&job);
    job.generation.add_to(batch_, 1, context_);
  }
  const auto replies = std::ssize(batch_);
  const bool is_alone = order_.size() == 1 && context_.overlaps_steps();
  const int64_t room = std::max<int64_t>(options().batch_tokens - replies, 1);
  const int64_t end = replies + (is_alone ? 16 * efficient_step : std::min(prompt_budget_, room));
  for (const int sequence : order_) {
    Job& job = *slots_[sequence].job;
    if (std::ssize(batch_) == end) break;
    if (!job.generation.is_reading_prompt() || (!job.has_begun && gains_by_waiting(job, sequence))) continue;
    members_.push_back(&job);
    if (!job.has_begun) begin(job, sequence);
    job.generation.add_to(batch_, end - std::ssize(batch_), context_);
  }
}

void Batcher::step() {
  fill_batch();
  std::vector<Job*> choosers;
  std::vector<Generation*> askers;
  int64_t prompt_tokens = 0;
  for (const BatchEntry& entry : batch_) {
    Job* job = slots_[entry.sequence].job.get();
    prompt_tokens += job->generation.is_reading_prompt() ? 1 : 0;
    if (entry.wants_logits) choosers.push_back(job), askers.push_back(&job->generation);
  }
  const auto start = std::chrono::steady_clock::now();
  rows_.evaluate(context_, batch_, askers,
                 [&](size_t) { return members_.size() > 1 || !members_.front()->is_cancelled; });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (prompt_tokens >= std::min(prompt_budget_, options().batch_tokens) / 2)
    prompt_budget_ = prompt_step_tokens(static_cast<double>(batch_.size()) / taken.count());
  own_counts_.prompt_tokens += prompt_tokens;

  for (size_t index = 0; index < choosers.size(); ++index) {
    try {
      choosers[index]->chosen = askers[index]->choose(rows_[index]);
      ++own_counts_.generated_tokens;
    } catch (...) {
      choosers[index]->thrown = std::current_exception();
    }
  }
}

void Batcher::publish(double seconds) {
  ++own_counts_.steps;
  own_counts_.busy_seconds += seconds;
  own_counts_.running_jobs = 0;
  {
    const std::lock_guard lock(mutex_);
    for (const int sequence : order_) {
      slots_[sequence].last_step = own_counts_.steps;
      Job& job = *slots_[sequence].job;
      try {
        if (job.chosen) job.events.push_back(std::move(*job.chosen));
      } catch (...) {
        job.thrown = std::current_exception();
      }
      job.chosen.reset();
      job.failure = job.thrown;
      if (!job.failure && job.generation.is_finished()) job.result = job.generation.result();
      own_counts_.running_jobs += job.failure || job.result ? 0 : 1;
    }
    counts_ = own_counts_;
  }
  stepped_.notify_all();
}

}  // namespace quern
