#include "backends/cuda/step_builder.h"

#include <algorithm>
#include <utility>

#include "quant/grids.h"

namespace quern::cuda {
namespace {

using ir::Id;
using kit::no_buffer;
using kit::Pool;

bool can_gate(const Format& first, const Format& second) {
  return &first == &second && &first != &format::f32;
}

}  // namespace

StepBuilder::StepBuilder(const ir::Graph& whole, const kit::Switches& rows, const Gpu& device)
    : StepLedger(whole, rows, fuse(whole, rows, can_gate)),
      gpu(device),
      halves_(whole.size()),
      float_readers_(whole.size()),
      last_readers_(whole.size(), ir::no_value),
      needs_halves_(whole.size()) {
  note_uses();
  place_sources();
}

void StepBuilder::note_uses() {
  for (const Id output : graph.outputs()) ++float_readers_[output];
  for (const kit::Group& group : groups) {
    const ir::Node& head = graph[group.head];
    for (const Id id : {group.epilogue.bias, group.epilogue.residual}) {
      if (id != ir::no_value) ++float_readers_[id];
    }
    if (head.as<ir::Matmul>() != nullptr &&
        graph[head.operands[1]].as<ir::Weight>()->format != &format::f32) {
      needs_halves_[head.operands[0]] = true;
      continue;
    }
    for (const Id id : head.operands) {
      ++float_readers_[id];
      last_readers_[id] = group.head;
    }
  }
}

void StepBuilder::place_sources() {
  for (const Id id : graph.weights()) {
    const ir::Type& type = graph[id].type;
    Stored stored = {id, {}, {}, 4 * type.elements({})};
    if (type.kind == ir::Kind::weight && type.rank() > 1) {
      stored.matrix =
          matrix_of(*graph[id].as<ir::Weight>()->format, type.shape.end()[-2].constant, type.columns());
      stored.bytes = type.rows({}) / stored.matrix.rows * stored.matrix.bytes();
    }
    homes[id] = store(stored);
  }
  size_t inputs = 0;
  for (Id id = 0; id < graph.size(); ++id) {
    const ir::Type* type = &graph[id].type;
    if (const auto* constant = graph[id].as<ir::Constant>()) {
      homes[id] = read_numbers(constant->values);
    } else if (graph[id].as<ir::Input>() != nullptr) {
      homes[id] = new_buffer({.pool = Pool::input, .index = inputs++});
    } else if (graph[id].as<ir::KvCache>() != nullptr) {
      homes[id] = new_buffer({Pool::state, [type](ir::Sizes sizes) {
                                return 4 * type->rows(sizes) * (page_tokens / 16) *
                                       halves_in_16_cells(padded_head_size(type->columns()), type->in_bytes);
                              }});
    } else if (graph[id].as<ir::State>() != nullptr) {
      homes[id] = new_buffer({Pool::state, [type](ir::Sizes sizes) { return 4 * type->elements(sizes); }});
    }
  }
}

int StepBuilder::store(const Stored& stored) {
  lowered_.stored.push_back(stored);
  return new_buffer({.pool = Pool::weights, .index = lowered_.stored.size() - 1});
}

std::optional<kit::KernelId> StepBuilder::use_first(std::initializer_list<std::string_view> rows) {
  for (const std::string_view row : rows) {
    if (const std::optional<kit::KernelId> id = use_if_on(row)) return id;
  }
  return std::nullopt;
}

MatrixOperand StepBuilder::read_matrix(Id id) {
  if (id == ir::no_value) return {};
  const Format& format = *graph[id].as<ir::Weight>()->format;
  const auto [grid, is_new] = grids_.try_emplace(format.grid, no_buffer);
  if (const auto words = std::as_bytes(grid_of(format)); is_new && !words.empty())
    grid->second = store({ir::no_value, {}, words, std::ssize(words)});
  return {lowered_.stored[buffers[homes[id]].index].matrix, homes[id], grid->second};
}

int StepBuilder::read_numbers(std::span<const float> numbers) {
  return store({ir::no_value, {}, std::as_bytes(numbers), 4 * std::ssize(numbers)});
}

int StepBuilder::write_in_place(Id id, Id old_version) {
  alias(id, old_version);
  return write_buffer(homes[id]);
}

HalvesOperand StepBuilder::write_halves(Id id) {
  const ir::Type& type = graph[id].type;
  const bool holds = switches.usable("matmul.stream") || switches.usable("matmul.rows");
  HalvesOperand halves = {no_buffer, &type, holds ? most_held_rows(type.columns(), gpu.shared_bytes) : 0};
  halves.buffer = new_scratch([halves](ir::Sizes sizes) { return halves.at(sizes).bytes(); });
  return halves_[id] = halves;
}

HalvesOperand StepBuilder::read_halves(Id id) {
  read_buffer(halves_[id].buffer);
  return halves_[id];
}

Step& StepBuilder::add(Id node, const ir::Type& extent, std::function<void(const Frame&)> launch) {
  lowered_.overlaps = use_if_on("launch.overlap").has_value();
  lowered_.replays = use_if_on("launch.replay").has_value();
  Step& step = lowered_.steps.emplace_back(Step{.extent = &extent, .launch = std::move(launch)});
  close_step(node, step.info, step.access);
  return step;
}

Lowered StepBuilder::finish() {
  lowered_.outputs = output_buffers();
  lowered_.buffers = std::move(buffers);
  return std::move(lowered_);
}

}  // namespace quern::cuda
