// What a product does with its sums, so that later nodes need no steps of their own.
#include "backends/shaders/emit.h"

namespace quern::shaders {

Epilogue::Epilogue(StepBuilder& steps, const kit::Group& group)
    : bias(steps.read(group.epilogue.bias)), residual(steps.read(group.epilogue.residual)) {
  if (group.epilogue.activation) activation = static_cast<uint32_t>(*group.epilogue.activation);
  if (group.epilogue.last_activation)
    last_activation = static_cast<uint32_t>(*group.epilogue.last_activation);
  for (const kit::KernelId fusion : group.fusions) steps.use(fusion);
}

uint32_t Epilogue::ending(int64_t width) const {
  return is_known | part_if(width % 4 == 0, with_whole_fours) | part_if(bias != kit::no_buffer, with_bias) |
         part_if(residual != kit::no_buffer, with_residual) | activation << 8 | last_activation << 16;
}

void Epilogue::push(Launch& launch, Range rows, int64_t width, const Operand& y) const {
  launch.with(Operand{1, bias, {0, width}}, Operand{2, residual, rows * width}, y, width, activation,
              last_activation);
}

Destination::Destination(StepBuilder& steps, const kit::Group& group) : node(group.result) {
  const ir::Graph& graph = steps.graph;
  std::vector<ir::Id> way = {group.result};
  // The reader of the way's end, if it is such an op.
  const auto next = [&]<class Op>(const Op&) -> const ir::Node* {
    const ir::Id reader = steps.sole_reader(way.back());
    return reader != ir::no_value && graph[reader].as<Op>() != nullptr ? &graph[reader] : nullptr;
  };
  const auto advance = [&] { way.push_back(steps.sole_reader(way.back())); };
  while (next(ir::Reshape()) != nullptr) advance();
  const ir::Type& heads = graph[way.back()].type;
  const bool can_fuse = group.epilogue.multiplier == ir::no_value && heads.columns() % 8 == 0 &&
                        heads.inner() == graph[group.result].type.columns();

  const ir::Node* rope = can_fuse ? next(ir::Rope()) : nullptr;
  if (rope != nullptr && rope->operands[0] == way.back() && steps.is_written(rope->operands[1]) &&
      graph[rope->operands[1]].type.columns() % 4 == 0 && steps.use_if_on("fuse.rope")) {
    turns = steps.read(rope->operands[1]);
    turned_columns = graph[rope->operands[1]].type.columns();
    advance();
    node = way.back();
  }
  // The cache changes early, so nothing else may want its old version.
  const ir::Node* write = can_fuse ? next(ir::KvWrite()) : nullptr;
  if (write != nullptr && !write->type.in_bytes && steps.sole_reader(write->operands[0]) != ir::no_value &&
      steps.is_written(write->operands[0]) && steps.is_written(write->operands[3]) &&
      steps.use_if_on("fuse.cache")) {
    of_keys = write->operands[1] == way.back();
    const Cache cache = steps.cache(write->operands[0]);
    y = steps.write_buffer(of_keys ? cache.keys : cache.values);
    slots = steps.read(write->operands[3]);
    pages = write->type.shape[0];
  } else {
    y = steps.write(node);
    if (node == group.result) return;
    way.pop_back();
  }
  head_size = heads.columns();
  for (const ir::Id id : way) steps.absorb(id);
}

Operand Destination::operand(const Frame& frame, Range tokens, Range rows, int64_t width) const {
  if (slots == kit::no_buffer) return result(y, tokens * width);
  return result(y, rows / head_size * head_words(pages.at(frame.bounds), head_size));
}

void Destination::push(Launch& launch, const Frame& frame, Range tokens) const {
  launch.with(Operand{2, turns, tokens * turned_columns}, turned_columns, Operand{2, slots, tokens},
              head_size, head_words(pages.at(frame.bounds), head_size) / 4, of_keys);
}

}  // namespace quern::shaders
