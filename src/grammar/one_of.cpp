#include "grammar/one_of.h"

#include "grammar/sets.h"

namespace quern::grammar {
namespace {

constexpr int deepest_proof = 4;

bool excludes_numbers(const NumberRange& written, const NumberRange& other) {
  return (!written.high.is_large() && written.high < other.low) ||
         (!written.low.is_large() && other.high < written.low);
}

// Patterns prove nothing here, since a format is one too, and many validators ignore formats.
bool excludes_strings(const Demands& written, const Demands& other, Budget& budget) {
  if ((written.length & other.length).is_empty()) return true;
  if (!written.texts || !other.texts) return false;
  budget.spend(std::min(written.texts->size(), other.texts->size()));
  return !share_a_value(*written.texts, *other.texts);
}

}  // namespace

void OneOfProver::check(const Case& written) {
  for (const RuleId id : written.rules) {
    const Rule& rule = rules_.all[id];
    if (rule.one_of.empty()) continue;
    budget_.spend(rule.one_of.size() * written.rules.size() / 16);
    const auto taken = std::ranges::find_first_of(rule.one_of, written.rules);
    if (!proved_.emplace(written.demands, *taken).second) continue;
    for (auto branch = rule.one_of.begin(); branch != rule.one_of.end(); ++branch) {
      // Shallow proofs first, so that a discriminator is found before any recursion is followed.
      bool is_proved = branch == taken;
      for (int depth = 1; depth <= deepest_proof && !is_proved; ++depth)
        is_proved = excludes(*written.demands, AllOf{*branch}, depth);
      if (is_proved) continue;
      refuse(
          place_within(rule.place, "oneOf"),
          fmt::format(
              "one value might satisfy both branches {} and {}; use anyOf, or give each its own type or "
              "a required property with its own const",
              std::min(taken, branch) - rule.one_of.begin(), std::max(taken, branch) - rule.one_of.begin()));
    }
  }
}

bool OneOfProver::excludes(const AllOf& written, const AllOf& other, int depth) {
  return std::ranges::all_of(cases_.of(written),
                             [&](const Case& each) { return excludes(*each.demands, other, depth); });
}

bool OneOfProver::excludes(const Demands& written, const AllOf& other, int depth) {
  return std::ranges::all_of(cases_.of(other),
                             [&](const Case& each) { return excludes(written, *each.demands, depth); });
}

bool OneOfProver::excludes(const Demands& written, const Demands& other, int depth) {
  budget_.spend(1);
  const uint32_t common = written.kinds & other.kinds;
  return !(common & word_bits) && (!(common & number_bits) || excludes_numbers(written.range, other.range)) &&
         (!(common & string_bit) || excludes_strings(written, other, budget_)) &&
         (!(common & array_bit) || excludes_arrays(written, other, depth)) &&
         (!(common & object_bit) || excludes_objects(written, other, depth));
}

bool OneOfProver::excludes_arrays(const Demands& written, const Demands& other, int depth) {
  const Counts common = written.item_count & other.item_count;
  if (common.is_empty()) return true;
  const size_t distinct = std::max(written.first_items.size(), other.first_items.size()) + 1;
  for (size_t i = 0; depth > 0 && i < std::min<size_t>(common.least, distinct); ++i) {
    if (excludes(written.item(i), other.item(i), depth - 1)) return true;
  }
  return false;
}

bool OneOfProver::excludes_objects(const Demands& written, const Demands& other, int depth) {
  if (depth == 0) return false;
  const auto tells_apart = [&](const Property& property) {
    budget_.spend(1);
    if (!property.is_required) return false;
    const Property* own = find(written, property.name);
    const Property* theirs = find(other, property.name);
    if (!own && !written.writes_others()) return true;
    return excludes(own ? own->value : written.other_values, theirs ? theirs->value : other.other_values,
                    depth - 1);
  };
  return std::ranges::any_of(other.properties, tells_apart) ||
         std::ranges::any_of(written.properties, tells_apart);
}

const Property* OneOfProver::find(const Demands& demands, TextId name) {
  budget_.spend(demands.properties.size() / 16);
  const auto found = std::ranges::find(demands.properties, name, &Property::name);
  return found == demands.properties.end() ? nullptr : &*found;
}

}  // namespace quern::grammar
