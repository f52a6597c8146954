#include "grammar/cases.h"

#include "grammar/sets.h"

namespace quern::grammar {

const std::vector<Case>& Cases::of(const AllOf& rules) {
  budget_.spend(2 + rules.size());
  if (const auto known = cases_.find(rules); known != cases_.end()) return known->second;
  std::vector<AllOf> lists(1);
  for (const RuleId& rule : rules) lists = with_one_of(lists, {&rule, 1});
  std::vector<Case> cases;
  for (AllOf& list : lists) {
    const Demands& demands = merged(list);
    cases.push_back({std::move(list), &demands});
  }
  return cases_[rules] = std::move(cases);
}

std::vector<AllOf> Cases::with_one_of(const std::vector<AllOf>& cases, std::span<const RuleId> branches) {
  std::vector<AllOf> result;
  for (const AllOf& rules : cases) {
    for (const RuleId& branch : branches) {
      budget_.spend(8 + rules.size() / 2);
      for (AllOf& extended : with_rule(rules, branch)) result.push_back(std::move(extended));
      if (result.size() > max_alternatives) refuse_past(budget_.place(), max_alternatives, "alternatives");
    }
  }
  return result;
}

std::vector<AllOf> Cases::with_rule(AllOf rules, RuleId id) {
  const Rule& rule = rules_.all[id];
  if (contains(expanding_, id))
    malformed(rule.place, "a $ref leads back to it without end; recurse only inside a property or an item");
  if (expanding_.size() == max_reference_depth)
    refuse_past(rule.place, max_reference_depth, "references and branches inside each other");
  const bool is_known = contains(rules, id);
  std::vector<AllOf> cases;
  cases.push_back(std::move(rules));
  if (is_known) return cases;

  // This is the order of the properties: a base's, then the schema's own, then a branch's.
  expanding_.push_back(id);
  for (const RuleId& part : rule.all_of) cases = with_one_of(cases, {&part, 1});
  budget_.spend(cases.size());
  for (AllOf& each : cases) each.push_back(id);
  for (const std::vector<RuleId>& choice : rule.choices) cases = with_one_of(cases, choice);
  expanding_.pop_back();
  return cases;
}

const Demands& Cases::merged(AllOf rules) {
  budget_.spend(8 + 2 * rules.size());
  std::erase_if(rules, [&](RuleId rule) { return rules_.all[rule].demands == nothing_; });
  if (rules.size() < 2) return rules.empty() ? nothing_ : rules_.all[rules[0]].demands;
  const auto [entry, is_new] = merged_.try_emplace(rules);
  if (is_new) {
    for (const RuleId rule : rules) entry->second.narrow(rules_.all[rule].demands, budget_);
  }
  return entry->second;
}

}  // namespace quern::grammar
