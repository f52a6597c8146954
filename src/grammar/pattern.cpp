#include "grammar/pattern.h"

#include <map>
#include <utility>

#include "grammar/pattern_parser.h"
#include "grammar/sets.h"

namespace quern::grammar {
namespace {

// A nondeterministic automaton that looks for an expression anywhere in a string.
class Search {
  using enum Expression::Kind;
  using Nodes = std::vector<uint32_t>;

 public:
  Search(const Expression& expression, Budget& budget) : budget_(budget) {
    add({choice});
    const uint32_t match = build(expression, found);
    start_ = add({choice, {match}});
    const uint32_t skip = add({character, {start_}, &any_});
    nodes_[start_].next.push_back(skip);
    visits_.resize(nodes_.size());
  }

  Language determinised() {
    // The start is not numbered with the rest, since only there does ^ hold.
    std::vector<Nodes> sets = {{start_}};
    std::map<Nodes, uint32_t> numbers;
    std::vector<Language::State> states;
    while (states.size() < sets.size()) {
      const Nodes& seeds = sets[states.size()];
      Language::State state{.accepts = reached(seeds, states.empty(), true).has_found};
      const Reach reach = reached(seeds, states.empty(), false);
      for (auto& [codes, targets] : reach.has_found ? Moves{{any_[0], {found}}} : moves(reach.characters)) {
        const auto [entry, is_new] = numbers.try_emplace(targets, sets.size());
        budget_.spend((is_new ? 32 : 8) + targets.size());
        if (is_new) sets.push_back(std::move(targets));
        state.add(codes, entry->second);
      }
      states.push_back(std::move(state));
    }
    return {std::move(states), budget_};
  }

 private:
  static constexpr uint32_t found = 0;

  struct Node {
    Expression::Kind kind;  // never a sequence or a repeat
    Nodes next;
    const CodeSet* codes = nullptr;
  };
  struct Reach {
    Nodes characters;
    bool has_found = false;
  };
  using Moves = std::vector<std::pair<CodeRange, Nodes>>;

  uint32_t add(Node node) {
    budget_.spend(16);
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // The node that matches `expression` and goes on to `next`.
  uint32_t build(const Expression& expression, uint32_t next) {
    budget_.spend(1);
    switch (expression.kind) {
      case sequence:
        for (size_t i = expression.parts.size(); i-- > 0;) next = build(expression.parts[i], next);
        return next;
      case choice: {
        Nodes branches;
        for (const Expression& part : expression.parts) branches.push_back(build(part, next));
        return branches.size() == 1 ? branches[0] : add({choice, std::move(branches)});
      }
      case repeat: return build_repeat(expression.parts[0], expression.times, next);
      default: return add({expression.kind, {next}, &expression.codes});
    }
  }

  uint32_t build_repeat(const Expression& part, Counts times, uint32_t next) {
    uint32_t first = next;
    if (times.most == unlimited) {
      first = add({choice, {next}});
      const uint32_t again = build(part, first);
      nodes_[first].next.push_back(again);
    } else {
      for (uint32_t i = times.least; i < times.most; ++i) first = add({choice, {next, build(part, first)}});
    }
    for (uint32_t i = 0; i < times.least; ++i) first = build(part, first);
    return first;
  }

  // Without reading a character.
  Reach reached(Nodes pending, bool is_at_begin, bool is_at_end) {
    Reach reach;
    ++visit_;
    while (!pending.empty()) {
      budget_.spend(1);
      const uint32_t at = pending.back();
      pending.pop_back();
      if (std::exchange(visits_[at], visit_) == visit_) continue;
      const Node& node = nodes_[at];
      reach.has_found |= at == found;
      if (node.kind == character) {
        reach.characters.push_back(at);
      } else if (node.kind == choice || (node.kind == begin ? is_at_begin : is_at_end)) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    return reach;
  }

  // Cuts the codes into ranges that the nodes all treat alike.
  Moves moves(const Nodes& characters) {
    std::vector<char32_t> cuts;
    for (const uint32_t node : characters) {
      budget_.spend(4 * nodes_[node].codes->size());
      for (const CodeRange range : *nodes_[node].codes)
        cuts.insert(cuts.end(), {range.first, range.last + 1});
    }
    sort_distinct(cuts);
    Moves result;
    for (size_t i = 1; i < cuts.size(); ++i) result.push_back({{cuts[i - 1], cuts[i] - 1}, {}});
    for (const uint32_t node : characters) {
      for (const CodeRange range : *nodes_[node].codes) {
        for (size_t i = std::ranges::lower_bound(cuts, range.first) - cuts.begin(); cuts[i] <= range.last;
             ++i) {
          budget_.spend(2);
          result[i].second.push_back(nodes_[node].next[0]);
        }
      }
    }
    for (auto& [codes, targets] : result) sort_distinct(targets);
    return result;
  }

  Budget& budget_;
  const CodeSet any_ = {{0, last_code}};
  std::vector<Node> nodes_;
  uint32_t start_ = 0;
  std::vector<uint32_t> visits_;
  uint32_t visit_ = 0;
};

}  // namespace

Language pattern_language(std::string_view source, Budget& budget) {
  budget.spend(32 * source.size());
  const Pattern pattern = parse_pattern(source, budget.place());
  Language language = Search(pattern.wanted.back(), budget).determinised();
  for (const Expression& lookahead : std::span(pattern.wanted).first(pattern.wanted.size() - 1))
    language = language.within(Search(lookahead, budget).determinised(), budget);
  for (const Expression& lookahead : pattern.unwanted)
    language = language.without(Search(lookahead, budget).determinised(), budget);
  return language;
}

// They leave out what many parsers refuse: the year 0, leap seconds, and quoted or numeric parts of an
// address.
std::optional<std::string> format_pattern(std::string_view format) {
  const std::string year = R"(([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";  // 04, 08 and so on to 96
  const std::string date = "(" + year + "-" + day + R"(|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string octet = R"((\d|[1-9]\d|1\d\d|2[0-4]\d|25[0-5]))";
  const std::string word = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  const std::string label = R"([A-Za-z\d]+(-+[A-Za-z\d]+)*)";

  if (format == "date") return "^" + date + "$";
  if (format == "time") return "^" + time + "$";
  if (format == "date-time") return "^" + date + "T" + time + "$";
  if (format == "uuid") return R"(^[\dA-Fa-f]{8}(-[\dA-Fa-f]{4}){3}-[\dA-Fa-f]{12}$)";
  if (format.size() == 5 && format.starts_with("uuid") && format[4] >= '1' && format[4] <= '8') {
    return R"(^[\da-f]{8}-[\da-f]{4}-)" + std::string(1, format[4]) +
           R"([\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$)";
  }
  if (format == "duration") {
    const std::string clock = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
    return R"(^P(\d{1,5}W|\d{1,6}D()" + clock + ")?|" + clock + ")$";
  }
  const std::string host = R"(([a-z\d][a-z\d-]{0,20}[a-z\d]\.){1,4}[a-z]{2,12})";
  if (format == "hostname") return "^" + host + "$";
  if (format == "uri") return "^https?://" + host + R"((/[\w.~-]*)*(\?[\w.~=&+-]*)?(#[\w.~-]*)?$)";
  if (format == "ipv6")
    return R"(^([\da-f]{1,4}(:[\da-f]{1,4}){7}|([\da-f]{1,4}:){1,3}(:[\da-f]{1,4}){1,4})$)";
  if (format == "ipv4") return "^" + octet + R"((\.)" + octet + "){3}$";
  if (format == "email") return "^" + word + R"((\.)" + word + ")*@(" + label + R"(\.)+[A-Za-z]{2,}$)";
  return std::nullopt;
}

}  // namespace quern::grammar
