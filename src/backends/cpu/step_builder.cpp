#include "backends/cpu/step_builder.h"

#include <algorithm>
#include <utility>

namespace quern::cpu {
namespace {

using ir::Id;
using ir::no_value;

Operand shaped_like(const ir::Type& type) {
  if (type.kind == ir::Kind::indices && type.rank() == 1 && type.below == 0) return {.outer = type.shape[0]};
  if (type.rank() == 1 && type.shape[0].fixed()) return {.outer = 1, .columns = type.columns()};
  const int64_t columns = type.rank() == 1 ? 1 : type.columns();
  return {.outer = type.shape[0], .rows_per_outer = type.inner() / columns, .columns = columns};
}

bool is_product(const ir::Node& node) {
  return node.as<ir::Matmul>() != nullptr || node.as<ir::Conv>() != nullptr;
}

}  // namespace

Matrix matrix_of(const ir::Node& weight) {
  return {weight.as<ir::Weight>()->format, weight.type.shape.end()[-2].constant, weight.type.columns()};
}

StepBuilder::StepBuilder(const ir::Graph& graph, const kit::Switches& switches,
                         std::span<const kit::Group> groups, bool repack)
    : graph_(graph), switches_(switches), needs_floats_(graph.size()), needs_blocks_(graph.size()) {
  for (Id id = 0; id < graph.size(); ++id) places_.push_back(shaped_like(graph[id].type));
  std::vector<bool> multiplied(graph.size());
  note_uses(groups, multiplied);
  // A table that is only gathered from stays in its file, where rows that are never used are never read.
  for (const Id id : graph.weights()) {
    const bool is_matrix = graph[id].type.kind == ir::Kind::weight;
    place_weight(id, !is_matrix ? Layout::floats : repack && multiplied[id] ? Layout::panels : Layout::file);
  }
  place_sources();
}

bool StepBuilder::is_quantised(Id weight) const {
  return graph_[weight].as<ir::Weight>()->format->quantised();
}

void StepBuilder::note_uses(std::span<const kit::Group> groups, std::vector<bool>& multiplied) {
  for (const Id output : graph_.outputs()) needs_floats_[output] = true;
  for (const kit::Group& group : groups) {
    const ir::Node& head = graph_[group.head];
    for (const Id id : {group.epilogue.bias, group.epilogue.residual}) {
      if (id != no_value) needs_floats_[id] = true;
    }
    if (!is_product(head)) {
      for (const Id id : head.operands) needs_floats_[id] = true;
      if (head.as<ir::ExpertMatmul>() != nullptr) multiplied[head.operands[1]] = true;
      if (group.epilogue.multiplier != no_value) multiplied[group.epilogue.multiplier] = true;
      continue;
    }
    for (const Id weight : {head.operands[1], group.epilogue.multiplier}) {
      if (weight == no_value) continue;
      multiplied[weight] = true;
      (is_quantised(weight) ? needs_blocks_ : needs_floats_)[head.operands[0]] = true;
    }
  }
}

void StepBuilder::place_weight(Id id, Layout layout) {
  int64_t bytes = layout == Layout::floats ? graph_[id].type.elements({}) * 4 : 0;
  if (layout == Layout::panels) {
    const Matrix shape = matrix_of(graph_[id]);
    bytes = graph_[id].type.rows({}) / shape.rows * shape.strips() * shape.strip_bytes();
  }
  places_[id].buffer = new_buffer({.pool = Pool::weights, .index = lowered_.weights.size()});
  lowered_.weights.push_back({id, layout, bytes});
}

void StepBuilder::place_sources() {
  size_t inputs = 0;
  for (Id id = 0; id < graph_.size(); ++id) {
    const ir::Shape& shape = graph_[id].type.shape;
    if (graph_[id].as<ir::Constant>() != nullptr) {
      place_weight(id, Layout::floats);
    } else if (graph_[id].as<ir::Input>() != nullptr) {
      places_[id].buffer = new_buffer({.pool = Pool::input, .index = inputs++});
    } else if (graph_[id].as<ir::KvCache>() != nullptr) {
      const CacheLayout layout = {shape[1].constant, shape[2].constant, graph_[id].type.in_bytes};
      places_[id].buffer = new_buffer({Pool::state, [layout, pages = shape[0]](ir::Sizes sizes) {
                                         return 2 * layout.offset(pages.at(sizes), 0);
                                       }});
    } else if (graph_[id].as<ir::State>() != nullptr) {
      places_[id].buffer =
          new_buffer({Pool::state, [&type = graph_[id].type](ir::Sizes sizes) {
                        return 4 * type.rows(sizes) * round_up(type.columns(), delta_columns);
                      }});
    }
  }
}

int StepBuilder::new_buffer(Buffer buffer) {
  lowered_.buffers.push_back(std::move(buffer));
  return static_cast<int>(lowered_.buffers.size()) - 1;
}

int StepBuilder::new_scratch(std::function<int64_t(ir::Sizes)> bytes) {
  return access_.writes.emplace_back(new_buffer({Pool::scratch, std::move(bytes)}));
}

int StepBuilder::new_blocks(const Operand& value) {
  return new_scratch([=](ir::Sizes sizes) { return quantised_bytes(value.rows({sizes}), value.columns); });
}

kit::KernelId StepBuilder::use(kit::KernelId row) {
  if (std::ranges::count(info_.kernels, row) == 0) info_.kernels.push_back(row);
  return row;
}

Operand StepBuilder::read(Id id) {
  if (id == no_value) return {};
  Operand floats = places_[id];
  floats.blocks = no_buffer;
  access_.reads.push_back(floats.buffer);
  return floats;
}

MatrixOperand StepBuilder::read_matrix(Id id) {
  if (id == no_value) return {};
  MatrixOperand operand = {matrix_of(graph_[id]), places_[id].buffer};
  operand.shape.packed = lowered_.weights[lowered_.buffers[operand.buffer].index].layout == Layout::panels;
  if (operand.shape.packed) use(panels_layout);
  return operand;
}

Operand StepBuilder::read_input(const kit::Group& product) {
  const std::vector<Id>& operands = graph_[product.head].operands;
  const Operand& input = places_[operands[0]];
  for (const Id weight : {operands[1], product.epilogue.multiplier}) {
    if (weight != no_value) access_.reads.push_back(is_quantised(weight) ? input.blocks : input.buffer);
  }
  return input;
}

Operand StepBuilder::write(Id id, bool can_quantise) {
  Operand& value = places_[id];
  const auto fusion = can_quantise && needs_blocks_[id] ? switches_.usable("fuse.quantise") : std::nullopt;
  if (fusion) {
    use(*fusion);
    value.blocks = new_blocks(value);
  }
  if (!fusion || needs_floats_[id]) {
    value.buffer = new_scratch([value](ir::Sizes sizes) { return value.rows({sizes}) * value.columns * 4; });
  }
  return value;
}

Operand StepBuilder::change(Id id) {
  access_.writes.push_back(places_[id].buffer);
  return places_[id];
}

void StepBuilder::add(Step step) {
  step.access = std::exchange(access_, {});
  step.info = {info_.node, std::exchange(info_.kernels, {})};
  lowered_.steps.push_back(std::move(step));
}

void StepBuilder::add_copy(std::string_view row_name, const Operand& from, const Operand& to) {
  use(row_name);
  add_for_rows(from, 4 * from.columns, [=](const Frame& frame, int64_t row, uint8_t*) {
    write_row(from.row(frame, row), to.activations(frame), row);
  });
}

void StepBuilder::complete(Id id) {
  if (!needs_blocks_[id] || places_[id].blocks != no_buffer) return;
  const Operand floats = read(id);
  Operand blocks = floats;
  blocks.buffer = no_buffer;
  blocks.blocks = places_[id].blocks = new_blocks(floats);
  add_copy("quantise", floats, blocks);
}

Lowered StepBuilder::finish() {
  // A step writes an output straight into the caller's memory. An output that lives elsewhere is copied.
  for (size_t index = 0; index < graph_.outputs().size(); ++index) {
    const Id id = graph_.outputs()[index];
    const Buffer output = {.pool = Pool::output, .index = index};
    if (Buffer& home = lowered_.buffers[places_[id].buffer]; home.pool == Pool::scratch) {
      home = output;
    } else {
      const Operand from = read(id);
      Operand to = from;
      to.buffer = access_.writes.emplace_back(new_buffer(output));
      begin(id);
      add_copy("reshape", from, to);
    }
  }
  std::vector<kit::Access> accesses;
  accesses.reserve(lowered_.steps.size());
  for (const Step& step : lowered_.steps) accesses.push_back(step.access);
  const std::vector<int> phases = kit::assign_phases(accesses, lowered_.buffers.size());
  for (size_t step = 0; step < phases.size(); ++step) lowered_.steps[step].phase = phases[step];
  std::ranges::stable_sort(lowered_.steps, {}, &Step::phase);
  return std::move(lowered_);
}

}  // namespace quern::cpu
