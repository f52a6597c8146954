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

int64_t pages_for(const ContextOptions& options) {
  return divide_up(options.context_tokens, ir::page_tokens) * options.sequences;
}

// A whole batch's logits would be most of the working memory, and more than a small GPU can allocate at once.
int64_t logit_rows_for(const ContextOptions& options, const LanguageModelInfo& model) {
  const int64_t fitting = usual_logit_bytes / (4 * model.vocabulary_size);
  return std::min(options.batch_tokens, std::max<int64_t>(fitting, options.sequences));
}

std::vector<int64_t> bounds_for(const ContextOptions& options, const LanguageModelInfo& model) {
  std::vector<int64_t> bounds(decoder::symbol_count);
  bounds[decoder::tokens] = options.batch_tokens;
  bounds[decoder::output_rows] = logit_rows_for(options, model);
  bounds[decoder::cache_pages] = bounds[decoder::table_entries] = pages_for(options);
  return bounds;
}

}  // namespace quern
