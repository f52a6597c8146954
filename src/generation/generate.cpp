#include "generation/generate.h"

namespace quern {

GenerateResult generate(Context& context, int sequence, Generation generation,
                        const std::function<bool(const TokenEvent&)>& on_token, const Reporter& reporter) {
  generation.start(context, sequence);
  Generation* const asker = &generation;
  LogitRows rows;
  std::vector<BatchEntry> batch;
  const auto evaluate = [&](int64_t most, const std::function<bool(size_t)>& keep_going) {
    batch.clear();
    generation.add_to(batch, most, context);
    rows.evaluate(context, batch, {&asker, batch.back().wants_logits ? 1U : 0U}, keep_going);
  };

  // If nobody can cancel, the context's own steps are best. So they are if it overlaps them.
  const bool is_paced = reporter.on_progress && !context.overlaps_steps();
  const int64_t total = generation.unread(context);
  for (int64_t step = efficient_step, rest = total; rest > 0; rest = generation.unread(context)) {
    step = std::min(step, context.options().batch_tokens);
    const auto start = std::chrono::steady_clock::now();
    evaluate(is_paced && rest >= step + step / 2 ? step : rest, [&](size_t done) {  // leaves no short step
      reporter.progress("reading the prompt", total - rest + done, total);
      return true;
    });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    step = prompt_step_tokens(static_cast<double>(batch.size()) / taken.count());
  }
  reporter.progress("reading the prompt", total, total);

  while (true) {
    const TokenEvent event = generation.choose(rows[0]);
    if ((on_token && !on_token(event)) || generation.is_finished()) return generation.result();
    evaluate(1, {});
  }
}

}  // namespace quern
