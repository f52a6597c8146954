#include "generation/generate.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"
#include "text/detokenizer.h"
#include "text/stop_strings.h"

namespace quern {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t efficient_step = 128;  // tokens
// A chat template may spell the end of a prompt differently once the reply has followed it.
constexpr size_t rewritten_tail = 16;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void check_prompt(const Context& context, std::span<const int32_t> prompt) {
  if (prompt.empty()) fail(Code::invalid_argument, "the prompt has no tokens: give some text to continue");
  const int64_t capacity = context.options().context_tokens;
  if (std::ssize(prompt) > capacity) {
    fail(Code::context_full,
         "the prompt has {} tokens but the context holds {}: shorten the prompt, or use a larger context",
         prompt.size(), capacity);
  }
  const int64_t vocabulary_size = context.model().info().vocabulary_size;
  for (const int32_t token : prompt) {
    if (token < 0 || token >= vocabulary_size) {
      fail(Code::invalid_argument, "the prompt holds token {}, but the model's ids are 0 to {}", token,
           vocabulary_size - 1);
    }
  }
}

// Evaluates tokens and chooses the next. It fetches the likeliest few in place of all the logits whenever the
// device picks those and they are sure to give the same choice.
class Chooser {
 public:
  Chooser(Context& context, const SamplerOptions& options, std::span<const int32_t> prompt)
      : context_(context),
        sampler_(options),
        history_(prompt.begin(), prompt.end()),
        tokens_(context.model().candidate_count()),
        logits_(context.model().info().vocabulary_size) {}

  // The entry that wants logits is the last of the prompt, or the token just chosen.
  void evaluate(std::span<const BatchEntry> batch, const std::function<bool(size_t)>& keep_going = {}) {
    fetched_ = sampler_.likeliest_needed(history_, std::ssize(tokens_));
    if (fetched_) return context_.evaluate_likeliest(batch, *fetched_, tokens_, logits_, keep_going);
    context_.evaluate(batch, logits_, keep_going);
  }

  int32_t choose() {
    return history_.emplace_back(
        fetched_ ? sampler_.choose_among(std::span(tokens_).first(*fetched_), logits_, history_)
                 : sampler_.choose(logits_, history_));
  }

 private:
  Context& context_;
  Sampler sampler_;
  std::vector<int32_t> history_;
  std::vector<int32_t> tokens_;
  std::vector<float> logits_;
  std::optional<int64_t> fetched_;  // so many of the likeliest; none: all the logits
};

// Leaves exactly `prompt` in the cache, and `chooser` ready. Returns the count of reused tokens.
int64_t read_prompt(Context& context, int sequence, std::span<const int32_t> prompt, Chooser& chooser,
                    const Reporter& reporter) {
  // The cache keeps no logits, so the last token is always evaluated.
  const auto reusable = prompt.first(prompt.size() - 1);
  context.truncate(sequence,
                   std::ranges::mismatch(reusable, context.tokens(sequence)).in1 - reusable.begin());
  const int64_t reused = context.cached_tokens(sequence);
  std::vector<BatchEntry> batch;
  for (const int32_t token : prompt.subspan(reused)) batch.push_back({token, sequence});
  batch.back().wants_logits = true;

  context.truncate(sequence, reused);
  // If nobody can cancel, the context's own steps are best.
  int64_t step = reporter.on_progress ? efficient_step : std::ssize(batch);
  for (std::span<const BatchEntry> rest = batch; !rest.empty();) {
    step = std::min(step, context.options().batch_tokens);
    auto part = std::ssize(rest) < step + step / 2 ? rest : rest.first(step);  // leaves no short step
    const bool forgets = context.model().info().forgets();
    if (forgets && rest.size() > rewritten_tail)
      part = part.first(std::min(part.size(), rest.size() - rewritten_tail));
    if (forgets && rest.size() == std::min(rewritten_tail, batch.size())) context.checkpoint(sequence);
    const auto start = Clock::now();
    chooser.evaluate(part, [&](size_t done) {
      reporter.progress("reading the prompt", batch.size() - rest.size() + done, batch.size());
      return true;
    });
    if (reporter.on_progress)
      step = prompt_step_tokens(static_cast<double>(part.size()) / seconds_since(start));
    rest = rest.subspan(part.size());
  }
  reporter.progress("reading the prompt", batch.size(), batch.size());
  return reused;
}

}  // namespace

int64_t prompt_step_tokens(double tokens_per_second) {
  constexpr int64_t unit = 32;
  const auto in_one_second = static_cast<int64_t>(std::min(tokens_per_second, 1e9));
  // A step takes a second, or up to two if that makes it efficient.
  const int64_t tokens = std::max(in_one_second, std::min(2 * in_one_second, efficient_step));
  return std::max(tokens / unit * unit, unit);
}

GenerateResult generate(Context& context, const Tokenizer& tokenizer, std::span<const int32_t> prompt,
                        const GenerateOptions& options, const Reporter& reporter) {
  if (options.max_tokens < 0) {
    fail(Code::invalid_argument, "max_tokens is {}: give a count, or 0 for no limit", options.max_tokens);
  }
  if (!std::ranges::all_of(options.stop_strings, is_valid_utf8)) {
    fail(Code::invalid_argument, "a stop string is not valid UTF-8, and could cut a character in two");
  }
  check_prompt(context, prompt);
  Chooser chooser(context, options.sampler, prompt);
  StopStrings stops(options.stop_strings);
  Detokenizer detokenizer(tokenizer, {.skip_control = true, .strip_dummy_prefix = options.new_text});

  GenerateResult result;
  const auto prompt_start = Clock::now();
  result.reused_tokens = read_prompt(context, options.sequence, prompt, chooser, reporter);
  result.prompt_seconds = seconds_since(prompt_start);

  const auto generation_start = Clock::now();
  std::optional<Finish> finish;
  while (!finish) {
    const int32_t token = chooser.choose();
    ++result.generated_tokens;
    if (tokenizer.ends_generation(token)) {
      finish = Finish::end_of_reply;
    } else if (result.generated_tokens == options.max_tokens) {
      finish = Finish::max_tokens;
    } else if (std::ssize(context.tokens(options.sequence)) == context.options().context_tokens) {
      finish = Finish::context_full;
    }

    std::string text = finish == Finish::end_of_reply ? "" : stops.push(detokenizer.push(token));
    if (finish) {
      text += stops.push(detokenizer.finish());
      text += stops.finish();
    }
    if (stops.stopped()) finish = Finish::stop_string;
    if (options.on_token && !options.on_token(token, text) && !finish) finish = Finish::cancelled;

    const BatchEntry next{token, options.sequence, true};
    if (!finish) chooser.evaluate({&next, 1});
  }
  result.finish = *finish;
  result.generation_seconds = seconds_since(generation_start);
  return result;
}

}  // namespace quern
