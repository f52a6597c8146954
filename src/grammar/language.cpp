#include "grammar/language.h"

#include <map>

#include "base/utf8.h"

namespace quern::grammar {

void Language::State::add(CodeRange codes, uint32_t target) {
  for (const CodeRange part : {codes & CodeRange{0, 0xD7FF}, codes & CodeRange{0xE000, last_code}}) {
    if (part.is_empty()) continue;
    if (!edges.empty() && edges.back().target == target && edges.back().codes.last + 1 == part.first) {
      edges.back().codes.last = part.last;
    } else {
      edges.push_back({part, target});
    }
  }
}

Language::Language(std::vector<State> states, Budget& budget) : states_(std::move(states)) {
  const std::vector<uint32_t> distance = distances_to_acceptance(budget);
  for (State& state : states_)
    std::erase_if(state.edges, [&](const Edge& edge) { return distance[edge.target] == unlimited; });
}

Language Language::everything(Budget& budget) {
  State state{.accepts = true};
  state.add({0, last_code}, 0);
  return {{state}, budget};
}

Language Language::of_texts(std::vector<std::string_view> texts, Budget& budget) {
  std::ranges::sort(texts);  // UTF-8 sorts as its codes do, so only the last edge can be shared
  std::vector<State> states(1);
  for (std::string_view text : texts) {
    budget.spend(1 + 8 * text.size());
    uint32_t at = 0;
    while (!text.empty()) {
      const Utf8Character next = first_character(text);
      text.remove_prefix(next.size);
      if (states[at].edges.empty() || states[at].edges.back().codes.first != next.code) {
        states[at].add({next.code, next.code}, states.size());
        states.emplace_back();
      }
      at = states[at].edges.back().target;
    }
    states[at].accepts = true;
  }
  return {std::move(states), budget};
}

std::span<const Language::Edge> Language::edges_meeting(uint32_t state, CodeRange codes) const {
  if (codes.is_empty()) return {};
  const std::vector<Edge>& edges = states_[state].edges;
  const auto begin = std::partition_point(edges.begin(), edges.end(),
                                          [&](const Edge& edge) { return edge.codes.last < codes.first; });
  return {begin, std::partition_point(begin, edges.end(),
                                      [&](const Edge& edge) { return edge.codes.first <= codes.last; })};
}

std::vector<uint32_t> Language::distances(const std::function<bool(const State&)>& is_goal,
                                          const std::function<bool(const Edge&)>& follows,
                                          Budget& budget) const {
  std::vector<std::vector<uint32_t>> sources(size());
  std::vector<uint32_t> distance(size(), unlimited);
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < size(); ++state) {
    budget.spend(4 + states_[state].edges.size());
    for (const Edge& edge : states_[state].edges) {
      if (follows(edge)) sources[edge.target].push_back(state);
    }
    if (!is_goal(states_[state])) continue;
    distance[state] = 0;
    queue.push_back(state);
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const uint32_t source : sources[queue[next]]) {
      if (distance[source] != unlimited) continue;
      distance[source] = distance[queue[next]] + 1;
      queue.push_back(source);
    }
  }
  return distance;
}

std::vector<uint32_t> Language::distances_to_acceptance(Budget& budget) const {
  return distances([](const State& state) { return state.accepts; }, [](const Edge&) { return true; },
                   budget);
}

Language Language::combined(const Language& other, bool keeps_common, Budget& budget) const {
  constexpr uint32_t lost = UINT32_MAX;  // the text has left `other`
  using Pair = std::pair<uint32_t, uint32_t>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, uint32_t> numbers = {{pairs[0], 0}};
  std::vector<State> states;
  while (states.size() < pairs.size()) {
    const auto [own, theirs] = pairs[states.size()];
    State state{.accepts = states_[own].accepts && (theirs != lost && other[theirs].accepts) == keeps_common};
    const auto add = [&](CodeRange codes, Pair pair) {
      if (codes.is_empty() || (keeps_common && pair.second == lost)) return;
      const auto [entry, is_new] = numbers.try_emplace(pair, pairs.size());
      budget.spend(is_new ? 20 : 4);
      if (is_new) pairs.push_back(pair);
      state.add(codes, entry->second);
    };
    budget.spend(states_[own].edges.size());
    for (const Edge& edge : states_[own].edges) {
      CodeRange rest = edge.codes;
      for (const Edge& met : theirs == lost ? std::span<const Edge>() : other.edges_meeting(theirs, rest)) {
        if (met.codes.first > rest.first) add({rest.first, met.codes.first - 1}, {edge.target, lost});
        add(rest & met.codes, {edge.target, met.target});
        rest.first = met.codes.last + 1;
      }
      add(rest, {edge.target, lost});
    }
    states.push_back(std::move(state));
  }
  return {std::move(states), budget};
}

}  // namespace quern::grammar
