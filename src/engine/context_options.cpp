#include "engine/context_options.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/resources.h"

namespace quern {
namespace {

constexpr int64_t longest_default_context = 8192;
constexpr int64_t default_batch = 512;
constexpr int64_t most_sequences = 4096;
constexpr int64_t usual_logit_bytes = 128 << 20;

void check_range(std::string_view what, int64_t value, int64_t most) {
  if (value < 0 || value > most) {
    fail(Code::invalid_argument, "{} is {}: give 1 to {}, or 0 for the default", what, value, most);
  }
}

}  // namespace

ContextOptions resolved(ContextOptions options, const LanguageModelInfo& model, const Reporter& reporter) {
  check_range("the number of sequences", options.sequences, most_sequences);
  options.sequences = std::max(options.sequences, 1);
  check_range("the context length", options.context_tokens,
              model.learned_positions ? model.trained_context : ir::largest_symbol);
  check_range("the batch size", options.batch_tokens, ir::largest_symbol);
  if (options.context_tokens == 0) {
    options.context_tokens = std::min(model.trained_context, longest_default_context);
  }
  if (options.context_tokens > model.trained_context) {
    reporter.warn(
        fmt::format("the context is {} tokens but the model was trained on {}: past that, expect nonsense",
                    options.context_tokens, model.trained_context));
  }
  const int64_t all_tokens = options.context_tokens * options.sequences;
  check_range("the context length times the sequences", all_tokens, int64_t{1} << 29);
  options.batch_tokens =
      std::min(options.batch_tokens == 0 ? default_batch : options.batch_tokens, all_tokens);
  options.threads = resolve_thread_count(options.threads);
  return options;
}

ContextOptions embedding_context(ContextOptions options, const LanguageModelInfo& model,
                                 const Reporter& reporter) {
  constexpr int most_texts = 32;
  options.sequences = model.forgets() ? 1 : most_texts;
  options.shares_pages = true;
  options = resolved(options, model, reporter);
  if (!model.causal) options.batch_tokens = options.context_tokens;
  return options;
}

int64_t pages_for(const ContextOptions& options) {
  const int64_t each = divide_up(options.context_tokens, ir::page_tokens);
  return options.shares_pages ? each + options.sequences : each * options.sequences;
}

// Enough for a step's windows, and one more for a checkpoint.
int64_t window_pages_each(const ContextOptions& options, const LanguageModelInfo& model) {
  const auto pages = [](int64_t tokens) { return divide_up(tokens, ir::page_tokens); };
  if (model.window == 0) return 0;
  return std::min(pages(options.context_tokens), 2 * (pages(model.window) + 1) + pages(options.batch_tokens));
}

// A whole batch's logits would be most of the working memory, and more than a small GPU can allocate at once.
int64_t logit_rows_for(const ContextOptions& options, const LanguageModelInfo& model) {
  const int64_t fitting = usual_logit_bytes / (4 * model.row_length);
  if (!model.causal) return options.batch_tokens;
  return std::min(options.batch_tokens, std::max<int64_t>(fitting, options.sequences));
}

std::vector<int64_t> bounds_for(const ContextOptions& options, const LanguageModelInfo& model) {
  std::vector<int64_t> bounds(decoder::symbol_count);
  bounds[decoder::tokens] = options.batch_tokens;
  bounds[decoder::output_rows] = logit_rows_for(options, model);
  bounds[decoder::cache_pages] = bounds[decoder::table_entries] = pages_for(options);
  for (const decoder::ExtraSymbol symbol : model.extra_symbols) {
    const bool of_windows = symbol == decoder::ExtraSymbol::window_pages;
    bounds.push_back(options.sequences * (of_windows ? window_pages_each(options, model) : state_slots_each));
  }
  return bounds;
}

}  // namespace quern
