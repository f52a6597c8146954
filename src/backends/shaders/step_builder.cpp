#include "backends/shaders/step_builder.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "quant/grids.h"

namespace quern::shaders {

using ir::Id;
using kit::Pool;

StepBuilder::StepBuilder(const ir::Graph& whole, const kit::Switches& rows, const Abilities& abilities)
    : StepLedger(
          whole, rows,
          fuse(whole, rows, [](const Format& first, const Format& second) { return &first == &second; })),
      device(abilities),
      readers_(whole.size()) {
  for (const Id output : graph.outputs()) readers_[output].push_back(ir::no_value);
  for (const kit::Group& group : groups) {
    for (const Id id : graph[group.head].operands) readers_[id].push_back(group.head);
    for (const Id id : {group.epilogue.bias, group.epilogue.residual}) {
      if (id != ir::no_value) readers_[id].push_back(ir::no_value);
    }
  }
  place_sources();
}

void StepBuilder::place_sources() {
  for (const Id id : graph.weights()) {
    const Matrix shape = matrix(id);
    const ir::Type& type = graph[id].type;
    const int64_t words =
        shape.format != nullptr ? type.rows({}) / shape.rows * shape.words() : type.elements({});
    homes[id] = store({id, shape, {}, 4 * words});
  }
  size_t inputs = 0;
  for (Id id = 0; id < graph.size(); ++id) {
    if (const auto* constant = graph[id].as<ir::Constant>()) {
      std::vector<uint32_t> words(constant->values.size());
      std::ranges::transform(constant->values, words.begin(), std::bit_cast<uint32_t, float>);
      homes[id] = read_numbers(std::move(words));
    } else if (graph[id].as<ir::Input>() != nullptr) {
      homes[id] = new_buffer({.pool = Pool::input, .index = inputs++});
    } else if (graph[id].as<ir::KvCache>() != nullptr) {
      const kit::Buffer half = {Pool::state, [type = &graph[id].type](ir::Sizes bounds) {
                                  return 4 * head_words(type->rows(bounds), type->columns(), type->in_bytes);
                                }};
      homes[id] = new_buffer(half);
      new_buffer(half);
    }
  }
}

Cache StepBuilder::cache(Id id) const { return {homes[id], homes[id] + 1, graph[id].type.in_bytes}; }

Matrix StepBuilder::matrix(Id id) const {
  const ir::Type& type = graph[id].type;
  if (type.kind != ir::Kind::weight || type.rank() < 2) return {};
  return {graph[id].as<ir::Weight>()->format, type.shape.end()[-2].constant, type.columns()};
}

int StepBuilder::store(Stored stored) {
  lowered_.stored.push_back(std::move(stored));
  return new_buffer({.pool = Pool::weights, .index = lowered_.stored.size() - 1});
}

int StepBuilder::read_numbers(std::vector<uint32_t> numbers) {
  const int64_t bytes = 4 * std::ssize(numbers);
  return store({.numbers = std::move(numbers), .bytes = bytes});
}

Operand StepBuilder::codebook(const Format& format) {
  const std::span<const uint32_t> words = grid_of(format);
  if (words.empty()) return {1};
  if (!codebooks_.contains(format.grid)) codebooks_[format.grid] = read_numbers({words.begin(), words.end()});
  return {1, codebooks_[format.grid], {0, std::ssize(words)}};
}

int StepBuilder::new_words(std::function<int64_t(ir::Sizes)> words) {
  return new_scratch([words = std::move(words)](ir::Sizes bounds) { return 4 * words(bounds); });
}

int StepBuilder::new_state(std::function<int64_t(ir::Sizes)> words) {
  return write_buffer(
      new_buffer({Pool::state, [words = std::move(words)](ir::Sizes bounds) { return 4 * words(bounds); }}));
}

Step& StepBuilder::add(Id node, std::function<void(Frame&)> launch) {
  Step& step = lowered_.steps.emplace_back(Step{.launch = std::move(launch)});
  close_step(node, step.info, step.access);
  return step;
}

// Steps that do not wait for each other become neighbours, and so need no barrier between them.
Lowered StepBuilder::finish() {
  lowered_.outputs = output_buffers();
  lowered_.buffers = std::move(buffers);
  std::vector<Step> steps = std::exchange(lowered_.steps, {});
  const std::vector<int> phases = assign_phases(kit::accesses_of(steps), lowered_.buffers.size());
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t step) { return phases[step]; });
  for (const size_t step : order) {
    lowered_.steps.push_back(std::move(steps[step]));
    lowered_.phases.push_back(phases[step]);
  }
  return std::move(lowered_);
}

}  // namespace quern::shaders
