#include "ir/builder.h"

#include "base/error.h"
#include "ir/weight_view.h"

namespace quern::ir {

Dim Builder::symbol(std::string label) {
  graph_.symbols_.push_back(std::move(label));
  return Dim::of_symbol(static_cast<int32_t>(graph_.symbols_.size()) - 1);
}

const Node& Builder::node_of(Value value) const {
  if (value.builder != this || value.id < 0 || value.id >= graph_.size()) {
    fail(Code::invalid_argument, "value %{} is not an earlier value of this graph", value.id);
  }
  return graph_[value.id];
}

void Builder::verify_shape(const Shape& shape) const {
  if (shape.empty() || shape.size() > highest_rank) {
    fail(Code::invalid_argument, "a shape has 1 to {} axes", highest_rank);
  }
  int64_t room = most_elements;
  for (const Dim& dim : shape) {
    const bool valid = dim.fixed()
                           ? dim.constant > 0 && dim == Dim(dim.constant)
                           : &dim == shape.data() && dim.symbol < std::ssize(graph_.symbols_) &&
                                 dim.shift >= 0 && dim.shift < dim.divisor && dim.divisor <= largest_symbol &&
                                 dim.multiplier > 0 && dim.constant / dim.multiplier <= largest_symbol &&
                                 dim.constant / dim.multiplier >= -largest_symbol;
    if (!valid) {
      fail(Code::invalid_argument, "an axis is a positive constant or, if outermost, a symbol of the graph");
    }
    room /= dim.fixed() ? dim.constant : dim.multiplier;
  }
  if (room == 0) fail(Code::invalid_argument, "a shape has at most {} elements", most_elements);
}

Value Builder::add(Op op, std::span<const Value> operands) {
  const Id id = graph_.size();
  if (id >= most_nodes) fail(Code::unsupported, "a graph has at most {} nodes", most_nodes);
  const std::string name = full_name_of(op);
  std::visit(
      [](const auto& held) {
        if constexpr (requires { held.label; }) {
          if (held.label.size() > longest_label)
            fail(Code::invalid_argument, "a label has at most {} bytes", longest_label);
        }
      },
      op);
  Node node{std::move(op)};
  std::vector<Type> types;
  for (const Value& operand : operands) {
    types.push_back(node_of(operand).type);
    node.operands.push_back(operand.id);
  }
  try {
    for (const Id operand : node.operands) {
      if (overwritten_[operand]) fail(Code::invalid_argument, "that cache or state has been written since");
    }
    std::optional<Weight> view;
    if (types.size() == 1 && types[0].kind == Kind::weight)
      view = folded(node.op, *node_of(operands[0]).as<Weight>());
    if (view) {
      node = {std::move(*view)};
      types.clear();
    }
    node.type = std::visit([&](const auto& held) { return held.infer(types); }, node.op);
    verify_shape(node.type.shape);
  } catch (const Error& error) {
    std::string context;
    if (const auto* weight = node.as<Weight>(); weight != nullptr && operands.empty())
      context = " " + weight->label;
    for (const Value& operand : operands.first(std::min(operands.size(), most_shown_operands)))
      context += "\n  operand " + describe(graph_, operand.id);
    fail(error.code(), "cannot add {} to the graph{}: {}{}", name,
         graph_.name_.empty() ? "" : fmt::format(" \"{}\"", graph_.name_), error.what(), context);
  }

  if (has_effect(node.op)) overwritten_[node.operands[0]] = true;
  if (node.as<Input>() != nullptr) graph_.inputs_.push_back(id);
  if (node.as<Weight>() != nullptr) graph_.weights_.push_back(id);
  graph_.nodes_.push_back(std::move(node));
  overwritten_.push_back(false);
  return {this, id};
}

Graph Builder::finish(std::span<const Value> outputs) const {
  Graph graph = graph_;
  for (const Value& output : outputs) {
    if (!node_of(output).type.dense()) {
      fail(Code::invalid_argument, "an output must be floats or indices, not {}",
           describe(graph_, output.id));
    }
    graph.outputs_.push_back(output.id);
  }
  return graph;
}

}  // namespace quern::ir
