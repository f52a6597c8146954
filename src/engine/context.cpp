#include "engine/context.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "base/resources.h"

namespace quern {
namespace {

constexpr int64_t longest_default_context = 8192;
constexpr int64_t default_batch = 512;
constexpr int64_t most_sequences = 4096;

void check_range(std::string_view what, int64_t value, int64_t most) {
  if (value < 0 || value > most) {
    fail(Code::invalid_argument, "{} is {}: give 1 to {}, or 0 for the default", what, value, most);
  }
}

int64_t pages_for(const ContextOptions& options) {
  return divide_up(options.context_tokens, ir::page_tokens) * options.sequences;
}

std::array<int64_t, decoder::symbol_count> sizes_of(int64_t tokens, int64_t output_rows, int64_t pages,
                                                    int64_t table_entries) {
  std::array<int64_t, decoder::symbol_count> sizes = {};
  sizes[decoder::tokens] = tokens;
  sizes[decoder::output_rows] = output_rows;
  sizes[decoder::cache_pages] = pages;
  sizes[decoder::table_entries] = table_entries;
  return sizes;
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

std::vector<int64_t> bounds_for(const ContextOptions& options) {
  const auto bounds =
      sizes_of(options.batch_tokens, options.batch_tokens, pages_for(options), pages_for(options));
  return {bounds.begin(), bounds.end()};
}

Context::Context(std::shared_ptr<const Model> model, ContextOptions options, const Reporter& reporter)
    : model_(std::move(model)),
      options_(resolved(options, model_->info(), reporter)),
      instance_(model_->program(), bounds_for(options_), options_.threads),
      pages_(pages_for(options_), options_.sequences),
      tokens_(options_.sequences),
      inputs_(decoder::input_count),
      table_starts_(options_.sequences) {}

void Context::check_sequence(int sequence) const {
  if (sequence < 0 || sequence >= options_.sequences) {
    fail(Code::invalid_argument, "there is no sequence {}: this context has {}", sequence,
         options_.sequences);
  }
}

void Context::check_batch(std::span<const BatchEntry> batch, size_t logit_count) const {
  const int64_t vocabulary = model_->info().vocabulary_size;
  std::vector<int64_t> added(options_.sequences);
  size_t needed = 0;
  for (const BatchEntry& entry : batch) {
    check_sequence(entry.sequence);
    if (entry.token < 0 || entry.token >= vocabulary) {
      fail(Code::invalid_argument, "there is no token {}: this model's ids are 0 to {}", entry.token,
           vocabulary - 1);
    }
    ++added[entry.sequence];
    if (entry.wants_logits) needed += vocabulary;
  }
  if (needed > logit_count) {
    fail(Code::invalid_argument, "the logits need room for {} floats and have {}", needed, logit_count);
  }
  for (int sequence = 0; sequence < options_.sequences; ++sequence) {
    const int64_t length = std::ssize(tokens_[sequence]) + added[sequence];
    if (length > options_.context_tokens) {
      fail(Code::context_full,
           "{} tokens do not fit in a context of {}: shorten the text or enlarge the context", length,
           options_.context_tokens);
    }
  }
}

void Context::evaluate(std::span<const BatchEntry> batch, std::span<float> logits,
                       const std::function<bool(size_t)>& keep_going) {
  check_batch(batch, logits.size());
  for (size_t done = 0; done < batch.size();) {
    if (keep_going && !keep_going(done)) fail(Code::cancelled, "evaluation was cancelled");
    const auto entries = batch.subspan(done, std::min<size_t>(options_.batch_tokens, batch.size() - done));
    logits = logits.subspan(step(entries, logits.data()) * model_->info().vocabulary_size);
    done += entries.size();
  }
}

// Returns the rows of logits written.
int64_t Context::step(std::span<const BatchEntry> batch, float* logits) {
  for (std::vector<int32_t>& input : inputs_) input.clear();
  const auto count = [&](decoder::Input input) { return static_cast<int32_t>(inputs_[input].size()); };
  try {
    for (const BatchEntry& entry : batch) {
      std::vector<int32_t>& history = tokens_[entry.sequence];
      const auto position = static_cast<int32_t>(history.size());
      if (entry.wants_logits) inputs_[decoder::output_tokens].push_back(count(decoder::token_ids));
      inputs_[decoder::positions].push_back(position);
      inputs_[decoder::token_ids].push_back(entry.token);
      history.push_back(entry.token);
      pages_.resize(entry.sequence, position + 1);
      inputs_[decoder::slots].push_back(pages_.slot(entry.sequence, position));
    }
    std::ranges::fill(table_starts_, -1);
    for (const BatchEntry& entry : batch) {
      if (table_starts_[entry.sequence] < 0) {
        table_starts_[entry.sequence] = count(decoder::page_table);
        std::ranges::copy(pages_.table(entry.sequence), std::back_inserter(inputs_[decoder::page_table]));
      }
      inputs_[decoder::table_starts].push_back(table_starts_[entry.sequence]);
    }
    std::array<const void*, decoder::input_count> inputs = {};
    std::ranges::transform(inputs_, inputs.begin(), [](const auto& input) { return input.data(); });
    instance_.run(sizes_of(std::ssize(batch), count(decoder::output_tokens), pages_.page_count(),
                           count(decoder::page_table)),
                  inputs, std::array<void*, 1>{logits});
  } catch (...) {
    // The cache does not hold this step's tokens, so a later prompt must not find them there.
    for (int32_t entry = count(decoder::positions) - 1; entry >= 0; --entry) {
      truncate(batch[entry].sequence, inputs_[decoder::positions][entry]);
    }
    throw;
  }
  return count(decoder::output_tokens);
}

std::span<const int32_t> Context::tokens(int sequence) const {
  check_sequence(sequence);
  return tokens_[sequence];
}

void Context::truncate(int sequence, int64_t length) {
  check_sequence(sequence);
  if (length < 0 || length > std::ssize(tokens_[sequence])) {
    fail(Code::invalid_argument, "cannot cut sequence {} to {} tokens: it has {}", sequence, length,
         tokens_[sequence].size());
  }
  tokens_[sequence].resize(length);
  pages_.resize(sequence, length);
}

}  // namespace quern
