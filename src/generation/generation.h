// One reply in the making, whoever runs the model's steps.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "engine/context.h"
#include "generation/sampler.h"
#include "grammar/json_constraint.h"
#include "text/detokenizer.h"
#include "text/stop_strings.h"

namespace quern {

// A tokenizer, and what schemas need of it. Any thread may use it.
class ReplyVocabulary {
 public:
  explicit ReplyVocabulary(Tokenizer given) : tokenizer(std::move(given)) {}

  struct Arranged {
    std::shared_ptr<const TokenTrie> trie;
    std::vector<int32_t> end_tokens;
  };
  // Made on first use, since it takes a while.
  const Arranged& arranged() const;
  // Replies that have the same schema at the same time share it.
  std::shared_ptr<const CompiledSchema> compiled(const std::string& schema) const;

  const Tokenizer tokenizer;

 private:
  mutable std::once_flag arranging_;
  mutable Arranged arranged_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::weak_ptr<const CompiledSchema>> schemas_;
};

struct LogitBias {
  int32_t token;
  float bias;
};

struct GenerateOptions {
  int64_t max_tokens = 0;  // 0: until the reply ends or the context is full
  bool new_text = false;   // as a chat reply is: SentencePiece's leading space is dropped
  bool ignores_end = false;
  SamplerOptions sampler;
  std::vector<std::string> stop_strings;
  std::optional<std::string> json_schema;
  std::vector<LogitBias> biases;
  std::optional<size_t> likeliest_count;  // if set, tokens come with log-probabilities, and so many others'
};

// The values are those of quern_finish.
enum class Finish : uint8_t { end_of_reply, stop_string, max_tokens, context_full, cancelled };

struct GenerateResult {
  Finish finish = Finish::end_of_reply;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;  // with the one that ends the reply
  double prompt_seconds = 0;
  double generation_seconds = 0;
};

struct TokenEvent {
  int32_t token = 0;
  std::string text;  // what is now certain: valid UTF-8, often empty
  double log_probability = 0;
  std::vector<int32_t> likeliest;
  std::vector<double> likeliest_log_probabilities;
  int64_t reused_tokens = 0;
};

// The logits that a step gave for one token: all of them, or those of `tokens`, likeliest first.
struct LogitRow {
  std::span<float> logits;
  std::span<const int32_t> tokens;
};

// Afterwards the cache has the prompt and all new tokens but the last.
class Generation {
 public:
  // Bad options or a bad prompt fail here. It reads only what never changes of the context. The vocabulary
  // must outlive this.
  Generation(const Context& context, const ReplyVocabulary& vocabulary, std::span<const int32_t> prompt,
             const GenerateOptions& options);

  // The cache keeps no logits, so the prompt's last token is always evaluated.
  std::span<const int32_t> reusable() const { return std::span(history_).first(prompt_size_ - 1); }
  // Keeps what the sequence holds of reusable(), and drops the rest.
  void start(Context& context, int sequence);

  int64_t unread(const Context& context) const;
  bool is_reading_prompt() const { return result_.generated_tokens == 0; }
  // Appends up to `most` of the unread tokens. The last of all wants logits.
  void add_to(std::vector<BatchEntry>& batch, int64_t most, Context& context);
  // So many of the likeliest tokens are sure to give the same choice as all logits would; none if `most` are
  // not.
  std::optional<int64_t> likeliest_needed(int64_t most);
  TokenEvent choose(const LogitRow& row);

  bool is_finished() const { return is_finished_; }
  const GenerateResult& result() const { return result_; }  // `cancelled` until it is finished

 private:
  using Clock = std::chrono::steady_clock;

  void choose_from_all(std::span<float> logits, TokenEvent& event);
  int32_t choose_from_likeliest(const LogitRow& row);
  void keep_to_schema(std::span<float> logits);
  std::optional<Finish> finish_after(int32_t token) const;

  const ReplyVocabulary& vocabulary_;
  GenerateOptions options_;
  int64_t capacity_;
  int sequence_ = 0;
  size_t prompt_size_;
  std::vector<int32_t> history_;
  std::vector<int32_t> suppressed_;  // sorted
  std::vector<int32_t> allowed_;     // the rest of a step's likeliest tokens
  Sampler sampler_;
  std::optional<JsonConstraint> constraint_;
  StopStrings stops_;
  Detokenizer detokenizer_;
  GenerateResult result_;
  bool is_finished_ = false;
  Clock::time_point phase_start_;
};

// Evaluates steps for generations. It fetches the likeliest few in place of all the logits whenever the
// device picks those and they serve every generation.
class LogitRows {
 public:
  // `askers` are those whose entries want logits, in order.
  void evaluate(Context& context, std::span<const BatchEntry> batch, std::span<Generation* const> askers,
                const std::function<bool(size_t done)>& keep_going);
  LogitRow operator[](size_t asker);

 private:
  size_t width_ = 0;
  bool has_all_ = true;
  std::vector<int32_t> tokens_;
  std::vector<float> logits_;
};

// How many of a prompt's tokens to evaluate next, at the speed of the last step: few enough that cancelling
// is prompt, and no fewer, since small steps are slower.
int64_t prompt_step_tokens(double tokens_per_second);
inline constexpr int64_t efficient_step = 128;  // tokens

}  // namespace quern
