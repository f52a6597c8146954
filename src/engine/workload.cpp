#include "engine/workload.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/numbers.h"

namespace quern {
namespace {

constexpr int64_t short_prompt = 7;
// Past 1,024, where kernels commonly change their method.
constexpr int64_t long_prompt = 1100;

// Windows have as many pages as the other layers, and each step leaves its state in the other of two slots.
std::vector<int32_t> extra_input(decoder::ExtraInput which, const RunData& run, int32_t steps_before,
                                 bool is_long_run) {
  using enum decoder::ExtraInput;
  const std::vector<int32_t>& positions = run.inputs[decoder::positions].indices;
  const std::vector<int32_t>& outputs = run.inputs[decoder::output_tokens].indices;
  std::vector<int32_t> numbers(positions.size(), steps_before % 2);
  switch (which) {
    case last_positions: return std::vector(positions.size(), positions.back());
    case window_slots: return run.inputs[decoder::slots].indices;
    case window_table: return run.inputs[decoder::page_table].indices;
    case state_sources: numbers[0] = steps_before == 0 ? -1 : 1 - numbers[0]; break;
    case state_targets: break;
    case output_positions: return {positions.end() - std::ssize(outputs), positions.end()};
    case output_starts: return std::vector<int32_t>(outputs.size());
    case is_long: return {is_long_run ? 1 : 0};
  }
  return numbers;
}

RunData step(int64_t first, int64_t end, int64_t pages, int64_t vocabulary) {
  RunData run = {end - first == 1 ? fmt::format("the token at position {}", first)
                                  : fmt::format("a prompt's positions {} to {}", first, end - 1),
                 std::vector<int64_t>(decoder::symbol_count), std::vector<Array>(decoder::input_count)};
  const auto input = [&](decoder::Input which) -> std::vector<int32_t>& { return run.inputs[which].indices; };
  // Pages go backwards, so that a kernel cannot pass by ignoring the table.
  for (int64_t entry = 0; entry < divide_up(end, ir::page_tokens); ++entry) {
    input(decoder::page_table).push_back(static_cast<int32_t>(pages - 1 - entry));
  }
  std::mt19937 random(first);
  for (auto position = static_cast<int32_t>(first); position < end; ++position) {
    const int64_t page = input(decoder::page_table)[position / ir::page_tokens];
    input(decoder::token_ids).push_back(static_cast<int32_t>(random() % vocabulary));
    input(decoder::positions).push_back(position);
    input(decoder::slots)
        .push_back(static_cast<int32_t>(page * ir::page_tokens + position % ir::page_tokens));
    input(decoder::table_starts).push_back(0);
    if (position >= end - 4) input(decoder::output_tokens).push_back(static_cast<int32_t>(position - first));
  }
  run.sizes[decoder::tokens] = end - first;
  run.sizes[decoder::output_rows] = std::ssize(input(decoder::output_tokens));
  run.sizes[decoder::cache_pages] = pages;
  run.sizes[decoder::table_entries] = std::ssize(input(decoder::page_table));
  return run;
}

}  // namespace

Workload language_workload(const TensorSource& source, const ContextOptions& options,
                           const Reporter& reporter, LanguageModelOptions model_options) {
  model_options.gives_states = is_encoder(source.metadata().string("general.architecture").value_or(""));
  LanguageModel model = build_language_model(source, model_options);
  const ContextOptions settings =
      (model_options.gives_states ? embedding_context : resolved)(options, model.info, reporter);
  Workload workload = {std::move(model.graph), bounds_for(settings, model.info)};
  const bool unlimited = options.context_tokens == 0 && !model.info.learned_positions;
  const int64_t length = unlimited                     ? long_prompt + 1
                         : options.context_tokens != 0 ? options.context_tokens
                                                       : std::min(settings.context_tokens, long_prompt + 1);
  const auto add = [&](int64_t prompt) {
    const int64_t pages = divide_up(length, ir::page_tokens);
    int32_t steps = 0;
    const auto add_step = [&](int64_t first, int64_t end) {
      RunData run = step(first, end, pages, model.info.vocabulary_size);
      for (const decoder::ExtraSymbol symbol : model.info.extra_symbols)
        run.sizes.push_back(symbol == decoder::ExtraSymbol::window_pages ? pages : 2);
      for (const decoder::ExtraInput input : model.info.extra_inputs)
        run.inputs.push_back({.indices = extra_input(input, run, steps, prompt > short_prompt)});
      workload.runs.push_back(std::move(run));
      ++steps;
    };
    for (int64_t first = 0; first < prompt; first += settings.batch_tokens)
      add_step(first, std::min(first + settings.batch_tokens, prompt));
    add_step(prompt, prompt + 1);
  };
  if (length > short_prompt + 1) add(short_prompt);
  add(length - 1);
  return workload;
}

}  // namespace quern
