#include "engine/context.h"

#include <algorithm>

#include "base/numbers.h"
#include "engine/likeliest.h"

namespace quern {
namespace {

int64_t rows_of(std::span<const BatchEntry> batch) {
  return std::ranges::count(batch, true, &BatchEntry::wants_logits);
}

template <class T>
T* room_for(std::vector<T>& buffer, size_t count) {
  if (buffer.size() < count) buffer.resize(count);
  return buffer.data();
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, ContextOptions options, const Reporter& reporter)
    : model_(std::move(model)),
      options_(resolved(options, model_->info(), reporter)),
      instance_(model_->program(), bounds_for(options_, model_->info()), options_.threads),
      pages_(pages_for(options_), options_.sequences),
      tokens_(options_.sequences),
      sizes_(bounds_for(options_, model_->info())),
      inputs_(decoder::input_count),
      table_starts_(options_.sequences),
      step_starts_(options_.sequences) {
  for (int sequence = 0; sequence < options_.sequences; ++sequence)
    recalls_.emplace_back(model_->info(), options_, sequence);
}

void Context::check_sequence(int sequence) const {
  if (sequence < 0 || sequence >= options_.sequences) {
    fail(Code::invalid_argument, "there is no sequence {}: this context has {}", sequence,
         options_.sequences);
  }
}

void Context::check_batch(std::span<const BatchEntry> batch, int64_t row_length, size_t room) {
  const int64_t vocabulary = model_->info().vocabulary_size;
  added_.assign(options_.sequences, 0);
  for (const BatchEntry& entry : batch) {
    check_sequence(entry.sequence);
    if (entry.token < 0 || entry.token >= vocabulary) {
      fail(Code::invalid_argument, "there is no token {}: this model's ids are 0 to {}", entry.token,
           vocabulary - 1);
    }
    ++added_[entry.sequence];
  }
  if (const size_t needed = rows_of(batch) * row_length; needed > room) {
    fail(Code::invalid_argument, "the logits need room for {} floats and have {}", needed, room);
  }
  for (int sequence = 0; sequence < options_.sequences; ++sequence) {
    const int64_t length = std::ssize(tokens_[sequence]) + added_[sequence];
    if (length > options_.context_tokens) {
      fail(Code::context_full,
           "{} tokens do not fit in a context of {}: shorten the text or enlarge the context", length,
           options_.context_tokens);
    }
  }
}

std::span<const BatchEntry> Context::next_step(std::span<const BatchEntry> batch, size_t done) const {
  int64_t most = options_.batch_tokens;
  // Machines idle at the start and the end, so each should get many steps, if those can still be efficient.
  if (overlaps_steps())
    most = std::min(most, round_up(divide_up(std::ssize(batch), 8 * instance_.stages()), 128));
  batch = batch.subspan(done, std::min<size_t>(most, batch.size() - done));
  int64_t rows_left = logit_rows_for(options_, model_->info());
  const auto is_too_many = [&](const BatchEntry& entry) { return entry.wants_logits && rows_left-- == 0; };
  return {batch.begin(), std::ranges::find_if(batch, is_too_many)};
}

template <class Run>
void Context::in_steps(std::span<const BatchEntry> batch, const std::function<bool(size_t)>& keep_going,
                       Run run) {
  try {
    for (size_t done = 0; done < batch.size();) {
      if (keep_going && !keep_going(done)) fail(Code::cancelled, "evaluation was cancelled");
      const auto entries = next_step(batch, done);
      run(entries);
      done += entries.size();
    }
  } catch (...) {
    finish_steps();
    throw;
  }
  finish_steps();
}

void Context::evaluate(std::span<const BatchEntry> batch, std::span<float> logits,
                       const std::function<bool(size_t)>& keep_going) {
  const int64_t row_length = model_->info().row_length;
  check_batch(batch, row_length, logits.size());
  catch_up(keep_going);
  in_steps(batch, keep_going, [&](std::span<const BatchEntry> entries) {
    step(entries, {logits.data()});
    logits = logits.subspan(rows_of(entries) * row_length);
  });
}

void Context::evaluate_likeliest(std::span<const BatchEntry> batch, int64_t count, std::span<int32_t> tokens,
                                 std::span<float> logits, const std::function<bool(size_t)>& keep_going) {
  const int64_t vocabulary = model_->info().vocabulary_size;
  if (count < 1 || count > vocabulary) {
    fail(Code::invalid_argument, "cannot give the {} likeliest tokens: ask for 1 to {}", count, vocabulary);
  }
  check_batch(batch, count, std::min(tokens.size(), logits.size()));
  catch_up(keep_going);
  const bool on_device = count <= model_->candidate_count();
  const int64_t width = on_device ? model_->candidate_count() : vocabulary;
  size_t written = 0;
  in_steps(batch, keep_going, [&](std::span<const BatchEntry> entries) {
    const int64_t rows = rows_of(entries);
    Outputs outputs = {};
    outputs[on_device ? Model::candidate_logits : Model::logits] = room_for(step_logits_, rows * width);
    if (on_device) outputs[Model::candidate_tokens] = room_for(step_tokens_, rows * width);
    step(entries, outputs);
    if (rows > 0) finish_steps();
    for (int64_t row = 0; row < rows; ++row, written += count) {
      if (on_device) {
        std::copy_n(&step_tokens_[row * width], count, &tokens[written]);
        std::copy_n(&step_logits_[row * width], count, &logits[written]);
      } else {
        const auto all = std::span(step_logits_).subspan(row * width, width);
        find_likeliest(all, tokens.subspan(written, count));
        for (size_t place = written; place < written + count; ++place) logits[place] = all[tokens[place]];
      }
    }
  });
}

// For the sequences of the batch that was checked last.
void Context::catch_up(const std::function<bool(size_t)>& keep_going) {
  for (int sequence = 0; sequence < options_.sequences; ++sequence) {
    const std::vector<int32_t>& history = tokens_[sequence];
    if (added_[sequence] == 0 || recalls_[sequence].length() == std::ssize(history)) continue;
    std::vector<BatchEntry> batch;
    for (const int32_t token : std::span(history).subspan(recalls_[sequence].length()))
      batch.push_back({token, sequence});
    in_steps(
        batch, [&](size_t) { return !keep_going || keep_going(0); },
        [&](std::span<const BatchEntry> entries) { step(entries, {}); });
    checkpoint(sequence);
  }
}

void Context::list_inputs(std::span<const BatchEntry> batch) {
  using enum decoder::ExtraInput;
  const LanguageModelInfo& info = model_->info();
  for (std::vector<int32_t>& input : inputs_) input.clear();
  for (std::vector<int32_t>& input : extras_) input.clear();
  const auto count = [&](decoder::Input input) { return static_cast<int32_t>(inputs_[input].size()); };
  for (const BatchEntry& entry : batch) {
    const auto position = static_cast<int32_t>(recalls_[entry.sequence].length());
    if (entry.wants_logits) inputs_[decoder::output_tokens].push_back(count(decoder::token_ids));
    inputs_[decoder::positions].push_back(position);
    inputs_[decoder::token_ids].push_back(entry.token);
    pages_.resize(entry.sequence, position + 1);
    inputs_[decoder::slots].push_back(pages_.slot(entry.sequence, position));
    const Recall::Places places = recalls_[entry.sequence].append(step_starts_[entry.sequence]);
    extra(window_slots).push_back(places.window_slot);
    extra(state_sources).push_back(places.state_source);
    extra(state_targets).push_back(places.state_target);
  }

  std::ranges::fill(table_starts_, -1);
  for (const BatchEntry& entry : batch) {
    const Recall& recall = recalls_[entry.sequence];
    if (table_starts_[entry.sequence] < 0) {
      table_starts_[entry.sequence] = count(decoder::page_table);
      std::ranges::copy(pages_.table(entry.sequence), std::back_inserter(inputs_[decoder::page_table]));
      std::ranges::copy(recall.window_table(), std::back_inserter(extra(window_table)));
    }
    inputs_[decoder::table_starts].push_back(table_starts_[entry.sequence]);
    extra(last_positions).push_back(static_cast<int32_t>(recall.length()) - 1);
  }
  for (const int32_t token : inputs_[decoder::output_tokens]) {
    extra(output_positions).push_back(inputs_[decoder::positions][token]);
    extra(output_starts).push_back(inputs_[decoder::table_starts][token]);
  }
  extra(is_long).push_back(options_.context_tokens > info.short_context ? 1 : 0);

  addresses_.clear();
  for (const std::vector<int32_t>& input : inputs_) addresses_.push_back(input.data());
  for (const decoder::ExtraInput input : info.extra_inputs) addresses_.push_back(extra(input).data());
  sizes_[decoder::tokens] = std::ssize(batch);
  sizes_[decoder::output_rows] = count(decoder::output_tokens);
  sizes_[decoder::table_entries] = count(decoder::page_table);
}

void Context::step(std::span<const BatchEntry> batch, const Outputs& outputs) {
  try {
    for (const BatchEntry& entry : batch) {
      step_starts_[entry.sequence] = recalls_[entry.sequence].length();
      if (unfinished_.empty() || unfinished_.back().sequence != entry.sequence)
        unfinished_.push_back({entry.sequence, step_starts_[entry.sequence], tokens_[entry.sequence].size()});
    }
    list_inputs(batch);
    instance_.start(sizes_, addresses_,
                    std::span(outputs).first(instance_.program().graph().outputs().size()));
    for (size_t index = 0; index < batch.size(); ++index) {
      std::vector<int32_t>& history = tokens_[batch[index].sequence];
      if (inputs_[decoder::positions][index] == std::ssize(history)) history.push_back(batch[index].token);
    }
  } catch (...) {
    undo_unfinished();
    throw;
  }
  if (!overlaps_steps()) unfinished_.clear();
}

void Context::finish_steps() {
  try {
    instance_.finish();
  } catch (...) {
    undo_unfinished();
    throw;
  }
  unfinished_.clear();
}

// The cache does not hold those steps' tokens, so a later prompt must not find them there.
void Context::undo_unfinished() {
  for (; !unfinished_.empty(); unfinished_.pop_back()) {
    const auto [sequence, cached, held] = unfinished_.back();
    tokens_[sequence].resize(held);
    rewind(sequence, cached);
  }
}

void Context::rewind(int sequence, int64_t length) {
  if (length < recalls_[sequence].length()) recalls_[sequence].rewind(pages_.writable_from(sequence, length));
  pages_.resize(sequence, recalls_[sequence].length());
}

void Context::share_longest(int sequence, std::span<const int32_t> wanted) {
  if (!can_share()) return;
  const auto held = [&](int holder) {
    return std::min(common_length(wanted, tokens_[holder]), cached_tokens(holder));
  };
  int64_t longest = pages_.writable_from(sequence, held(sequence));
  int best = sequence;
  for (int other = 0; other < options_.sequences; ++other) {
    const int64_t length = held(other) / ir::page_tokens * ir::page_tokens;
    if (length > longest) longest = length, best = other;
  }
  if (best == sequence) return;
  truncate(sequence, 0);
  tokens_[sequence].assign(wanted.begin(), wanted.begin() + longest);
  pages_.share(sequence, best, longest / ir::page_tokens);
  while (recalls_[sequence].length() < longest) recalls_[sequence].append(0);
}

int64_t Context::cached_tokens(int sequence) const {
  check_sequence(sequence);
  return recalls_[sequence].length();
}

void Context::checkpoint(int sequence) {
  check_sequence(sequence);
  recalls_[sequence].checkpoint();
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
  rewind(sequence, length);
}

}  // namespace quern
