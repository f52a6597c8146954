#include "ir/run_check.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"

namespace quern::ir {
namespace {

// A mean or a maximum of no rows has no value.
bool needs_rows(const Graph& graph, const Node& node) {
  if (const auto* norm = node.as<GroupNorm>()) return !norm->has_batch(graph[node.operands[0]].type);
  const auto* reduce = node.as<Reduce>();
  return reduce != nullptr && reduce->axis == 0 && reduce->function != Reduce::Function::sum;
}

void check_extent(const Graph& graph, Id id, Sizes sizes) {
  const bool of_operand = needs_rows(graph, graph[id]);
  const Dim& dim = graph[of_operand ? graph[id].operands[0] : id].type.shape[0];
  if (dim.at(sizes) >= (of_operand ? 1 : 0)) return;
  fail(Code::invalid_argument, "{} is {}, too few for {}{}", graph.symbols()[dim.symbol], sizes[dim.symbol],
       describe(graph, id), of_operand ? ", which would get no rows" : "");
}

Id picks_of(const Node& node) {
  return node.as<Attention>() != nullptr ? node.operands[4] : node.operands.back();
}

// What those indices pick from.
std::optional<Dim> range_picked_from(const Graph& graph, const Node& node) {
  const auto shape = [&](size_t operand) { return graph[node.operands[operand]].type.shape; };
  if (node.as<Gather>() != nullptr || is_recurrence(node.op)) return shape(0)[0];
  if (node.as<MixExperts>() != nullptr) return shape(1).back();
  if (node.as<Take>() != nullptr) return shape(0).back();
  if (node.as<KvWrite>() != nullptr) return shape(0)[0] * page_tokens;
  if (node.as<ExpertMatmul>() != nullptr || node.as<Attention>() != nullptr) return shape(1)[0];
  return std::nullopt;
}

}  // namespace

void check_bounds(const Graph& graph, Sizes bounds) {
  if (bounds.size() != graph.symbols().size()) {
    fail(Code::invalid_argument, "the graph has {} symbols, not {}", graph.symbols().size(), bounds.size());
  }
  for (size_t symbol = 0; symbol < bounds.size(); ++symbol) {
    if (bounds[symbol] < 1 || bounds[symbol] > largest_symbol) {
      fail(Code::invalid_argument, "the bound of {} is {}: it must be 1 to {}", graph.symbols()[symbol],
           bounds[symbol], largest_symbol);
    }
  }
  for (Id id = 0; id < graph.size(); ++id) check_extent(graph, id, bounds);
}

RunCheck::RunCheck(const Graph& graph, Sizes bounds)
    : graph_(&graph), bounds_(bounds.begin(), bounds.end()), least_(bounds.size()) {
  check_bounds(graph, bounds);
  std::set<std::vector<int64_t>> seen;
  for (Id id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (const Dim& pages = node.type.shape[0]; node.type.kept() && !pages.fixed()) {
      least_[pages.symbol] = bounds[pages.symbol];
    }
    if (node.type.shape[0].constant < 0 || needs_rows(graph, node)) shortened_.push_back(id);
    std::optional<Dim> range = range_picked_from(graph, node);
    if (!range || graph[picks_of(node)].type.below > 0) continue;
    std::vector<int64_t> check = {static_cast<int64_t>(node.op.index())};
    std::apply([&](auto... part) { (check.push_back(part), ...); }, range->attributes());
    for (const Id operand : node.operands) {
      if (graph[operand].type.kind == Kind::indices) check.push_back(operand);
    }
    if (seen.insert(check).second) users_.emplace_back(id, *range);
  }
}

void RunCheck::check_sizes(Sizes sizes) const {
  const Graph& graph = *graph_;
  for (size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    if (sizes[symbol] < least_[symbol] || sizes[symbol] > bounds_[symbol]) {
      fail(Code::invalid_argument, "{} is {}: this instance takes {} to {}", graph.symbols()[symbol],
           sizes[symbol], least_[symbol], bounds_[symbol]);
    }
  }
  for (const Id id : shortened_) check_extent(graph, id, sizes);
}

void RunCheck::operator()(Sizes sizes, std::span<const void* const> inputs) const {
  check_sizes(sizes);
  const Graph& graph = *graph_;
  for (const auto& user : users_) {
    const Node& node = graph[user.first];
    const auto indices = [&](Id input) {
      const auto place = std::ranges::find(graph.inputs(), input) - graph.inputs().begin();
      return std::span(static_cast<const int32_t*>(inputs[place]), graph[input].type.elements(sizes));
    };
    const auto check = [&](int64_t index, int64_t limit) {
      if (index >= 0 && index < limit) return;
      fail(Code::invalid_argument, "index {} is not below {}, in {}", index, limit,
           describe(graph, user.first));
    };
    const std::span<const int32_t> picks = indices(picks_of(node));
    if (node.as<Attention>() != nullptr) {
      const std::span<const int32_t> positions = indices(node.operands[2]);
      const std::span<const int32_t> starts = indices(node.operands[3]);
      for (size_t token = 0; token < positions.size(); ++token) {
        if (positions[token] < 0) continue;
        check(starts[token], std::ssize(picks));
        check(starts[token] + positions[token] / page_tokens, std::ssize(picks));
      }
    }
    const int64_t limit = user.second.at(sizes);
    for (const int32_t index : picks) check(index, limit);
    if (!is_recurrence(node.op)) continue;
    for (const int32_t source : indices(node.operands.end()[-2])) check(std::max(source, 0), limit);
  }
}

}  // namespace quern::ir
