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

std::string_view function_of(const Op& op) {
  const auto function = [](const auto& held) -> std::string_view {
    if constexpr (requires { held.functions; }) {
      const auto index = static_cast<size_t>(held.function);
      return index < held.functions.size() ? held.functions[index] : "unknown";
    }
    return "";
  };
  return std::visit(function, op);
}

std::string full_name_of(const Op& op) {
  return fmt::format("{}{}{}", name_of(op), function_of(op).empty() ? "" : ".", function_of(op));
}

std::span<const Op> all_ops() {
  static const auto ops = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{Op(std::in_place_index<Index>)...};
  }(std::make_index_sequence<std::variant_size_v<Op>>());
  return ops;
}

bool is_composite(const Op& op) {
  return std::visit([]<class T>(const T&) { return Composite<T>; }, op);
}

bool is_recurrence(const Op& op) {
  return std::holds_alternative<CausalConv>(op) || std::holds_alternative<GatedDelta>(op);
}

bool has_effect(const Op& op) { return std::holds_alternative<KvWrite>(op) || is_recurrence(op); }

std::string describe(const Graph& graph, Id id) {
  const Node& node = graph[id];
  std::string operands;
  const size_t shown = std::min(node.operands.size(), most_shown_operands);
  for (size_t i = 0; i < shown; ++i) operands += (i == 0 ? "" : ", ") + mention(graph, node.operands[i]);
  if (shown < node.operands.size()) operands += fmt::format(" and {} more", node.operands.size() - shown);
  return fmt::format("{} = {}({}): {}", mention(graph, id), full_name_of(node.op), operands,
                     to_string(node.type));
}

}  // namespace quern::ir
