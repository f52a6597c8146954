#include "ir/run_check.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace quern::ir {

void check_bounds(const Graph& graph, Sizes bounds) {
  for (size_t symbol = 0; symbol < bounds.size(); ++symbol) {
    if (bounds[symbol] < 1 || bounds[symbol] > largest_symbol) {
      fail(Code::invalid_argument, "the bound of {} is {}: it must be 1 to {}", graph.symbols()[symbol],
           bounds[symbol], largest_symbol);
    }
  }
}

RunCheck::RunCheck(const Graph& graph, Sizes bounds) : graph_(&graph), bounds_(bounds.begin(), bounds.end()) {
  check_bounds(graph, bounds);
  std::set<std::vector<int64_t>> seen;
  for (Id id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.as<KvCache>() != nullptr) cache_sizes_.push_back(node.type.shape[0]);
    const bool attention = node.as<Attention>() != nullptr;
    if (!attention && node.as<Gather>() == nullptr && node.as<KvWrite>() == nullptr) continue;
    const Dim table = graph[node.operands[attention ? 1 : 0]].type.shape[0];
    std::vector<int64_t> check = {static_cast<int64_t>(node.op.index()), table.constant, table.symbol};
    for (const Id operand : node.operands) {
      if (graph[operand].type.kind == Kind::indices) check.push_back(operand);
    }
    if (seen.insert(check).second) users_.push_back(id);
  }
}

void RunCheck::operator()(Sizes sizes, std::span<const void* const> inputs) const {
  const Graph& graph = *graph_;
  for (size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    const bool of_cache = std::ranges::count(cache_sizes_, Dim::of_symbol(static_cast<int32_t>(symbol))) > 0;
    const int64_t least = of_cache ? bounds_[symbol] : 0;
    if (sizes[symbol] < least || sizes[symbol] > bounds_[symbol]) {
      fail(Code::invalid_argument, "{} is {}: this instance takes {} to {}", graph.symbols()[symbol],
           sizes[symbol], least, bounds_[symbol]);
    }
  }
  for (const Id id : users_) {
    const Node& node = graph[id];
    const auto extent = [&](size_t operand) { return graph[node.operands[operand]].type.shape[0].at(sizes); };
    const auto indices = [&](size_t operand) {
      const auto place = std::ranges::find(graph.inputs(), node.operands[operand]) - graph.inputs().begin();
      return std::span(static_cast<const int32_t*>(inputs[place]), extent(operand));
    };
    const auto check = [&](int64_t index, int64_t limit) {
      if (index >= 0 && index < limit) return;
      fail(Code::invalid_argument, "index {} is not below {}, in {}", index, limit, describe(graph, id));
    };
    if (node.as<Attention>() != nullptr) {
      const std::span<const int32_t> positions = indices(2);
      const std::span<const int32_t> starts = indices(3);
      for (size_t token = 0; token < positions.size(); ++token) {
        if (positions[token] < 0) continue;
        check(starts[token], extent(4));
        check(starts[token] + positions[token] / page_tokens, extent(4));
      }
      for (const int32_t page : indices(4)) check(page, extent(1));
    } else if (node.as<KvWrite>() != nullptr) {
      for (const int32_t slot : indices(3)) check(slot, extent(0) * page_tokens);
    } else {
      for (const int32_t row : indices(1)) check(row, extent(0));
    }
  }
}

}  // namespace quern::ir
