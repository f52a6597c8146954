#pragma once

#include <cstdint>
#include <vector>

#include "base/reporter.h"
#include "models/language_model.h"

namespace quern {

struct ContextOptions {
  int64_t context_tokens = 0;  // of each sequence; 0: as trained, up to 8,192
  int64_t batch_tokens = 0;    // the most that one step takes; 0: 512
  int sequences = 1;
  int threads = 0;            // 0: default_thread_count()
  bool shares_pages = false;  // the sequences together never hold more than `context_tokens`
};

// With the defaults filled in. Fails for any that is out of range.
ContextOptions resolved(ContextOptions options, const LanguageModelInfo& model, const Reporter& reporter);
// The same for a context that embeds several texts at a time, each of up to `context_tokens`.
ContextOptions embedding_context(ContextOptions options, const LanguageModelInfo& model,
                                 const Reporter& reporter);

// For resolved options: the cache's pages, the most rows of logits from a step, and the bound of each of a
// decoder's symbols.
int64_t pages_for(const ContextOptions& options);
// A sequence's share of the pages for windows, and of the slots for recurrent states: one, and two
// checkpoints.
int64_t window_pages_each(const ContextOptions& options, const LanguageModelInfo& model);
inline constexpr int32_t state_slots_each = 3;
int64_t logit_rows_for(const ContextOptions& options, const LanguageModelInfo& model);
std::vector<int64_t> bounds_for(const ContextOptions& options, const LanguageModelInfo& model);

}  // namespace quern
