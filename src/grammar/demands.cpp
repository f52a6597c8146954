#include "grammar/demands.h"

#include <map>

#include "grammar/sets.h"

namespace quern::grammar {
namespace {

void add_rules(AllOf& rules, const AllOf& more, Budget& budget) {
  budget.spend(8 + more.size() * (1 + rules.size() / 8));
  for (const RuleId rule : more) {
    if (!contains(rules, rule)) rules.push_back(rule);
  }
}

void narrow_strings(Demands& own, const Demands& other, Budget& budget) {
  own.length = own.length & other.length;
  budget.spend(own.languages.size() + other.languages.size());
  own.languages.insert(own.languages.end(), other.languages.begin(), other.languages.end());
  sort_distinct(own.languages);
  if (!other.texts) return;
  budget.spend(other.texts->size());
  std::vector<TextId> common;
  for (const TextId text : *other.texts) {
    if (!own.texts || std::ranges::binary_search(*own.texts, text)) common.push_back(text);
  }
  own.texts = std::move(common);
}

void narrow_arrays(Demands& own, const Demands& other, Budget& budget) {
  own.item_count = own.item_count & other.item_count;
  while (own.first_items.size() < other.first_items.size()) {
    budget.spend(own.later_items.size());
    own.first_items.push_back(own.later_items);
  }
  for (size_t i = 0; i < own.first_items.size(); ++i) add_rules(own.first_items[i], other.item(i), budget);
  add_rules(own.later_items, other.later_items, budget);
}

// To the side that does not name it, a property is one of the others.
void narrow_objects(Demands& own, const Demands& other, Budget& budget) {
  budget.spend(8 * other.properties.size());
  std::map<TextId, const Property*> unmatched;
  for (const Property& property : other.properties) unmatched[property.name] = &property;
  for (Property& property : own.properties) {
    const auto match = unmatched.extract(property.name);
    add_rules(property.value, match ? match.mapped()->value : other.other_values, budget);
    property.is_required |= match && match.mapped()->is_required;
  }
  for (const Property& property : other.properties) {
    if (!unmatched.contains(property.name)) continue;
    own.properties.push_back(property);
    add_rules(own.properties.back().value, own.other_values, budget);
  }
  add_rules(own.other_values, other.other_values, budget);
  add_rules(own.names, other.names, budget);
  own.lists_properties |= other.lists_properties;
  own.mentions_others |= other.mentions_others;
}

}  // namespace

void Demands::narrow(const Demands& other, Budget& budget) {
  kinds &= other.kinds;
  range.narrow(other.range);
  narrow_strings(*this, other, budget);
  narrow_arrays(*this, other, budget);
  narrow_objects(*this, other, budget);
}

}  // namespace quern::grammar
