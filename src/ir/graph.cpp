#include "ir/graph.h"

#include <fmt/core.h>

namespace quern::ir {
namespace {

std::string mention(const Graph& graph, Id id) {
  if (const auto* weight = graph[id].as<Weight>()) return fmt::format("%{} {}", id, weight->label);
  if (const auto* input = graph[id].as<Input>()) return fmt::format("%{} {}", id, input->label);
  return fmt::format("%{}", id);
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& held) { return held.name; }, op);
}

bool is_composite(const Op& op) {
  return std::visit([]<class T>(const T&) { return Composite<T>; }, op);
}

std::string describe(const Graph& graph, Id id) {
  const Node& node = graph[id];
  std::string operands;
  for (const Id operand : node.operands) operands += (operands.empty() ? "" : ", ") + mention(graph, operand);
  return fmt::format("{} = {}({}): {}", mention(graph, id), name_of(node.op), operands, to_string(node.type));
}

}  // namespace quern::ir
