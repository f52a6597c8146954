#include "ir/plugin_graph.h"

#include <type_traits>

#include "ir/serialise.h"

namespace quern {
namespace {

static_assert(static_cast<int>(ir::Kind::kv_cache) == QUERN_KIND_KV_CACHE);
static_assert(static_cast<int>(ir::Kind::state) == QUERN_KIND_STATE);

// What a node's name, kind, format and shape already say is left out.
template <class T>
void flatten(const T& attribute, std::vector<double>& numbers) {
  if constexpr (std::is_arithmetic_v<T>) {
    numbers.push_back(static_cast<double>(attribute));
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, ir::Shape> ||
                       std::same_as<T, ir::WeightView>) {
    return;
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& item : attribute) flatten(item, numbers);
  } else if constexpr (requires(T owner) { owner.attributes(); }) {
    T owner = attribute;  // attributes() is not const
    std::apply([&](const auto&... each) { (flatten(each, numbers), ...); }, owner.attributes());
  }
}

}  // namespace

PluginGraph::PluginGraph(const ir::Graph& graph, std::span<const uint8_t> switched_off)
    : bytes_(serialise(graph)), held_(graph.size()) {
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    Held& held = held_[id];
    held.op = full_name_of(node.op);
    for (const ir::Dim& dim : node.type.shape) {
      held.shape.push_back({dim.symbol, dim.shift, dim.divisor, dim.multiplier, dim.constant});
    }
    std::visit([&](const auto& op) { flatten(op, held.attributes); }, node.op);
    const auto* weight = node.as<ir::Weight>();
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a format's name is a literal
    nodes_.push_back({held.op.c_str(), weight != nullptr ? weight->format->name.data() : nullptr,
                      static_cast<int32_t>(node.type.kind), held.shape.size(), held.shape.data(),
                      node.operands.size(), node.operands.data(), held.attributes.size(),
                      held.attributes.data()});
  }
  view_ = {nodes_.size(),          nodes_.data(),       graph.outputs().size(), graph.outputs().data(),
           graph.symbols().size(), switched_off.data(), bytes_.size(),          bytes_.data()};
}

}  // namespace quern
