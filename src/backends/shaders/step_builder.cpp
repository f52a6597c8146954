#include "backends/shaders/step_builder.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace quern::shaders {

using ir::Id;
using kit::Pool;

StepBuilder::StepBuilder(const ir::Graph& whole, const kit::Switches& rows, const Abilities& abilities)
    : graph(whole),
      switches(rows),
      device(abilities),
      groups(fuse(whole, rows, [](const Format& first, const Format& second) { return &first == &second; })),
      buffers_(whole.size(), kit::no_buffer),
      readers_(whole.size()),
      absorbed_(whole.size()) {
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
    buffers_[id] = store({id, shape, {}, 4 * words});
  }
  size_t inputs = 0;
  for (Id id = 0; id < graph.size(); ++id) {
    if (const auto* constant = graph[id].as<ir::Constant>()) {
      std::vector<uint32_t> words(constant->values.size());
      std::ranges::transform(constant->values, words.begin(), std::bit_cast<uint32_t, float>);
      buffers_[id] = read_numbers(std::move(words));
    } else if (graph[id].as<ir::Input>() != nullptr) {
      buffers_[id] = new_buffer({.pool = Pool::input, .index = inputs++});
    } else if (graph[id].as<ir::KvCache>() != nullptr) {
      const kit::Buffer half = {Pool::state, [type = &graph[id].type](ir::Sizes bounds) {
                                  return 4 * head_words(type->rows(bounds), type->columns());
                                }};
      buffers_[id] = new_buffer(half);
      new_buffer(half);
    }
  }
}

Cache StepBuilder::cache(Id id) const { return {buffers_[id], buffers_[id] + 1}; }

Matrix StepBuilder::matrix(Id id) const {
  const ir::Type& type = graph[id].type;
  if (type.kind != ir::Kind::weight || type.rank() < 2) return {};
  return {graph[id].as<ir::Weight>()->format, type.shape.end()[-2].constant, type.columns()};
}

int StepBuilder::new_buffer(kit::Buffer buffer) {
  lowered_.buffers.push_back(std::move(buffer));
  return static_cast<int>(lowered_.buffers.size()) - 1;
}

int StepBuilder::store(Stored stored) {
  lowered_.stored.push_back(std::move(stored));
  return new_buffer({.pool = Pool::weights, .index = lowered_.stored.size() - 1});
}

kit::KernelId StepBuilder::use(kit::KernelId row) {
  if (std::ranges::count(step_.info.kernels, row) == 0) step_.info.kernels.push_back(row);
  return row;
}

std::optional<kit::KernelId> StepBuilder::use_if_on(std::string_view row) {
  const std::optional<kit::KernelId> id = switches.usable(row);
  return id ? std::optional(use(*id)) : id;
}

int StepBuilder::read_numbers(std::vector<uint32_t> numbers) {
  const int64_t bytes = 4 * std::ssize(numbers);
  return store({.numbers = std::move(numbers), .bytes = bytes});
}

int StepBuilder::new_scratch(std::function<int64_t(ir::Sizes)> words) {
  return write_buffer(new_buffer(
      {Pool::scratch, [words = std::move(words)](ir::Sizes bounds) { return 4 * words(bounds); }}));
}

int StepBuilder::write(Id id) {
  return buffers_[id] =
             new_scratch([type = &graph[id].type](ir::Sizes bounds) { return type->elements(bounds); });
}

Step& StepBuilder::add(Id node, std::function<void(Frame&)> launch) {
  step_.info.node = node;
  step_.launch = std::move(launch);
  return lowered_.steps.emplace_back(std::exchange(step_, {}));
}

// Steps that do not wait for each other become neighbours, and so need no barrier between them.
Lowered StepBuilder::finish() {
  for (const Id output : graph.outputs()) lowered_.outputs.push_back(buffers_[output]);
  std::vector<Step> steps = std::exchange(lowered_.steps, {});
  std::vector<kit::Access> accesses(steps.size());
  std::ranges::transform(steps, accesses.begin(), &Step::access);
  const std::vector<int> phases = assign_phases(accesses, lowered_.buffers.size());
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
