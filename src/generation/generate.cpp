#include "generation/generate.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/error.h"
#include "text/detokenizer.h"
#include "text/stop_strings.h"
#include "text/utf8.h"

namespace quern {
namespace {

using Clock = std::chrono::steady_clock;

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

// Leaves exactly `prompt` in the cache and the next token's `logits`. Returns the count of reused tokens.
int64_t read_prompt(Context& context, int sequence, std::span<const int32_t> prompt, std::span<float> logits,
                    const Reporter& reporter) {
  // The cache keeps no logits, so the last token is always evaluated.
  const auto reusable = prompt.first(prompt.size() - 1);
  const int64_t reused = std::ranges::mismatch(reusable, context.tokens(sequence)).in1 - reusable.begin();
  std::vector<BatchEntry> batch;
  for (const int32_t token : prompt.subspan(reused)) batch.push_back({token, sequence});
  batch.back().wants_logits = true;

  context.truncate(sequence, reused);
  context.evaluate(batch, logits, [&](size_t done) {
    reporter.progress("reading the prompt", done, batch.size());
    return true;
  });
  reporter.progress("reading the prompt", batch.size(), batch.size());
  return reused;
}

}  // namespace

GenerateResult generate(Context& context, const Tokenizer& tokenizer, std::span<const int32_t> prompt,
                        const GenerateOptions& options, const Reporter& reporter) {
  if (options.max_tokens < 0) {
    fail(Code::invalid_argument, "max_tokens is {}: give a count, or 0 for no limit", options.max_tokens);
  }
  if (!std::ranges::all_of(options.stop_strings, is_valid_utf8)) {
    fail(Code::invalid_argument, "a stop string is not valid UTF-8, and could cut a character in two");
  }
  check_prompt(context, prompt);
  Sampler sampler(options.sampler);
  StopStrings stops(options.stop_strings);
  Detokenizer detokenizer(tokenizer, {.skip_control = true, .strip_dummy_prefix = options.new_text});
  std::vector<float> logits(context.model().info().vocabulary_size);

  GenerateResult result;
  const auto prompt_start = Clock::now();
  result.reused_tokens = read_prompt(context, options.sequence, prompt, logits, reporter);
  result.prompt_seconds = seconds_since(prompt_start);

  const auto generation_start = Clock::now();
  std::optional<Finish> finish;
  while (!finish) {
    const auto history = context.tokens(options.sequence);
    const int32_t token = sampler.choose(logits, history);
    ++result.generated_tokens;
    if (tokenizer.ends_generation(token)) {
      finish = Finish::end_of_reply;
    } else if (result.generated_tokens == options.max_tokens) {
      finish = Finish::max_tokens;
    } else if (std::ssize(history) == context.options().context_tokens) {
      finish = Finish::context_full;
    }

    std::string text = finish == Finish::end_of_reply ? "" : stops.push(detokenizer.push(token));
    if (finish) {
      text += stops.push(detokenizer.finish());
      text += stops.finish();
    }
    if (stops.stopped()) finish = Finish::stop_string;
    if (options.on_text && !options.on_text(text) && !finish) finish = Finish::cancelled;

    const BatchEntry next{token, options.sequence, true};
    if (!finish) context.evaluate({&next, 1}, logits);
  }
  result.finish = *finish;
  result.generation_seconds = seconds_since(generation_start);
  return result;
}

}  // namespace quern
