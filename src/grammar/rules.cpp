#include "grammar/rules.h"

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "grammar/pattern.h"
#include "grammar/reference.h"
#include "grammar/sets.h"

namespace quern::grammar {
namespace {

// The assertions of any draft that are not read below. Other unknown keywords are annotations.
constexpr auto refused_keywords = std::to_array<std::string_view>(
    {"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired", "dependentSchemas",
     "disallow", "divisibleBy", "extends", "if", "maxProperties", "minProperties", "multipleOf", "not",
     "patternProperties", "unevaluatedItems", "unevaluatedProperties", "uniqueItems"});

static_assert(std::ranges::is_sorted(refused_keywords));

// If a refused keyword has a value that says no more than `type` can: the kinds that it leaves.
std::optional<uint32_t> kinds_left_by(std::string_view keyword, const Json& value) {
  const auto is_boolean = [&](bool wanted) { return value.is_boolean() && value.get<bool>() == wanted; };
  const auto is_number = [&](double wanted) { return value.is_number() && value.get<double>() == wanted; };
  if (keyword == "not" && (is_boolean(true) || (value.is_object() && value.empty()))) return 0;
  if (keyword == "multipleOf" && is_number(1)) return all_bits & ~fraction_bit;
  if (keyword == "uniqueItems" && is_boolean(false)) return all_bits;
  if (keyword == "minProperties" && is_number(0)) return all_bits;
  return std::nullopt;
}

const std::string& text_of(const Subschema& value) {
  if (!value.json->is_string()) malformed(value.place, "give a string");
  return value.json->get_ref<const std::string&>();
}

uint32_t kinds_named(const Subschema& name) {
  const std::string& text = text_of(name);
  if (text == "null") return null_bit;
  if (text == "boolean") return false_bit | true_bit;
  if (text == "integer") return integer_bit;
  if (text == "number") return number_bits;
  if (text == "string") return string_bit;
  if (text == "array") return array_bit;
  if (text == "object") return object_bit;
  malformed(name.place,
            fmt::format("\"{}\" is no type; use null, boolean, integer, number, string, array or object",
                        printable(text)));
}

uint32_t word_bit(const Json& value) {
  return value.is_null() ? null_bit : value.get<bool>() ? true_bit : false_bit;
}

NumberRange range_of_one(const Subschema& value) {
  const Json& json = *value.json;
  if (!json.is_number()) malformed(value.place, "give a number");
  const auto nearest = json.get<double>();
  const Decimal number = json.is_number_float() ? Decimal::of(nearest)
                         : json.is_number_unsigned()
                             ? Decimal::of_integer(std::to_string(json.get<uint64_t>()), nearest)
                             : Decimal::of_integer(std::to_string(json.get<int64_t>()), nearest);
  return {number, number, !json.is_number_float() || !number.is_large()};
}

uint32_t count_in(const Subschema& value) {
  const double count = value.json->is_number() ? value.json->get<double>() : -1;
  if (count < 0 || count != std::floor(count)) malformed(value.place, "give a whole number, 0 or more");
  return static_cast<uint32_t>(std::min<double>(count, INT32_MAX));
}

class RuleReader {
 public:
  RuleReader(const Json& document, Budget& budget) : document_(document), budget_(budget) {}

  Rules read() && {
    rule_for({&document_, "#"});
    // A queue, since references can chain further than the stack goes.
    for (; !pending_.empty(); pending_.pop_front()) {
      schema_ = pending_.front();
      read_schema(rules_.all[ids_[schema_.json]]);
    }
    return std::move(rules_);
  }

 private:
  RuleId rule_for(const Subschema& schema) {
    const auto [entry, is_new] = ids_.try_emplace(schema.json);
    if (is_new) {
      entry->second = rules_.add(schema.place, {}, budget_);
      pending_.push_back(schema);
    }
    return entry->second;
  }

  TextId text_id(const std::string& text) {
    const auto [entry, is_new] = text_ids_.try_emplace(text, rules_.texts.size());
    if (is_new) rules_.texts.push_back(text);
    return entry->second;
  }

  std::optional<Subschema> find(const std::string& keyword) const {
    const auto found = schema_.json->find(keyword);
    return found == schema_.json->end() ? std::nullopt : std::optional(schema_.within(keyword, *found));
  }

  std::vector<Subschema> elements(const Subschema& list) {
    if (!list.json->is_array()) malformed(list.place, "give a list");
    budget_.spend(list.json->size() * (12 + list.place.size() / 8));
    std::vector<Subschema> result;
    for (const Json& element : *list.json)
      result.push_back(list.within(std::to_string(result.size()), element));
    return result;
  }

  std::vector<RuleId> rules_in(const Subschema& list) {
    std::vector<RuleId> result;
    for (const Subschema& element : elements(list)) result.push_back(rule_for(element));
    return result;
  }

  std::vector<RuleId> branches(const std::string& keyword) {
    const std::optional<Subschema> list = find(keyword);
    if (!list) return {};
    if (list->json->empty()) malformed(list->place, "give a list of one schema or more");
    return rules_in(*list);
  }

  void read_schema(Rule& rule) {
    budget_.work_on(rule.place);
    if (schema_.json->is_boolean()) {
      if (!schema_.json->get<bool>()) rule.demands.kinds = 0;
      return;
    }
    if (!schema_.json->is_object()) malformed(rule.place, "give a schema, which is an object, true or false");
    read_kinds(rule.demands);
    read_bound(rule.demands.range, "minimum", "exclusiveMinimum", 1);
    read_bound(rule.demands.range, "maximum", "exclusiveMaximum", -1);
    read_array(rule.demands);
    read_object(rule.demands);
    read_combinations(rule);
    read_string(rule.demands);
  }

  void read_kinds(Demands& demands) {
    if (const auto type = find("type")) {
      demands.kinds = 0;
      for (const Subschema& name : type->json->is_array() ? elements(*type) : std::vector{*type})
        demands.kinds |= kinds_named(name);
    }
    for (const auto& [keyword, value] : schema_.json->get_ref<const Json::object_t&>()) {
      if (!std::ranges::binary_search(refused_keywords, std::string_view(keyword))) continue;
      const std::optional<uint32_t> kinds = kinds_left_by(keyword, value);
      if (!kinds) {
        refuse(place_within(schema_.place, keyword),
               fmt::format("\"{}\" is not supported; remove it, and check for it in the reply", keyword));
      }
      demands.kinds &= *kinds;
    }
  }

  // The double next to an excluded bound is the first that no validator rounds onto it.
  void read_bound(NumberRange& range, const std::string& inclusive, const std::string& exclusive,
                  int inwards) {
    const auto apply = [&](const Subschema& value, bool is_excluded) {
      const NumberRange bound = range_of_one(value);
      NumberRange side{.is_exact = bound.is_exact};
      (inwards > 0 ? side.low : side.high) = is_excluded ? bound.low.next_double(inwards) : bound.low;
      range.narrow(side);
    };
    const std::optional<Subschema> excluded = find(exclusive);
    const bool is_flag = excluded && excluded->json->is_boolean();  // as in draft 4 and OpenAPI 3.0
    if (const auto included = find(inclusive)) apply(*included, is_flag && excluded->json->get<bool>());
    if (excluded && !is_flag) apply(*excluded, true);
  }

  Counts read_counts(const std::string& least, const std::string& most) const {
    Counts counts;
    if (const auto value = find(least)) {
      counts.least = count_in(*value);
      if (counts.least > max_least_count) refuse_past(value->place, max_least_count, "for a least count");
    }
    if (const auto value = find(most)) counts.most = count_in(*value);
    return counts;
  }

  void read_string(Demands& demands) {
    const auto add_pattern = [&](const std::string& source, const std::string& place) {
      budget_.work_on(place);
      const auto [entry, is_new] = language_ids_.try_emplace(source, rules_.languages.size());
      if (is_new) rules_.languages.push_back(pattern_language(source, budget_));
      demands.languages.push_back(entry->second);
    };
    demands.length = read_counts("minLength", "maxLength");
    if (const auto pattern = find("pattern")) add_pattern(text_of(*pattern), pattern->place);
    if (const auto format = find("format")) {
      if (const auto source = format_pattern(text_of(*format))) add_pattern(*source, format->place);
    }
    sort_distinct(demands.languages);
  }

  void read_array(Demands& demands) {
    demands.item_count = read_counts("minItems", "maxItems");
    std::optional<Subschema> first = find("prefixItems");
    std::optional<Subschema> later = find("items");
    const std::optional<Subschema> additional = find("additionalItems");
    if (first && additional) refuse(additional->place, "after prefixItems, write \"items\" instead");
    if (!first && later && later->json->is_array()) first = std::exchange(later, additional);  // draft 7
    if (first) {
      for (const RuleId item : rules_in(*first)) demands.first_items.push_back({item});
    }
    if (later) demands.later_items = {rule_for(*later)};
  }

  void read_object(Demands& demands) {
    if (const auto names = find("propertyNames")) demands.names = {rule_for(*names)};
    if (const auto others = find("additionalProperties")) {
      demands.other_values = {rule_for(*others)};
      demands.mentions_others = true;
    }
    std::map<TextId, size_t> indices;
    const auto property = [&](const std::string& name) -> Property& {
      const auto [entry, is_new] = indices.try_emplace(text_id(name), demands.properties.size());
      if (is_new) demands.properties.push_back({entry->first, demands.other_values});
      return demands.properties[entry->second];
    };
    if (const auto properties = find("properties")) {
      if (!properties->json->is_object()) malformed(properties->place, "give an object of schemas");
      demands.lists_properties = true;
      for (const auto& [name, value] : properties->json->get_ref<const Json::object_t&>())
        property(name).value = {rule_for(properties->within(name, value))};
    }
    if (const auto required = find("required")) {
      for (const Subschema& name : elements(*required)) property(text_of(name)).is_required = true;
    }
  }

  void read_combinations(Rule& rule) {
    rule.all_of = branches("allOf");
    if (const auto reference = find("$ref")) rule.all_of.insert(rule.all_of.begin(), target_of(*reference));
    rule.one_of = branches("oneOf");
    rule.choices = {branches("anyOf"), rule.one_of};
    if (const auto values = find("enum"))
      rule.choices.push_back(value_rules(elements(*values), values->place));
    if (const auto value = find("const")) rule.choices.push_back(value_rules({*value}, value->place));
    std::erase(rule.choices, std::vector<RuleId>());
  }

  RuleId target_of(const Subschema& reference) {
    if (schema_.has_own_base)
      refuse(reference.place, "an inner $id changes what it refers to; remove that $id");
    budget_.work_on(reference.place);
    const auto [entry, is_new] = targets_.try_emplace(text_of(reference));
    if (is_new) entry->second = rule_for(follow_reference(document_, entry->first, budget_));
    return entry->second;
  }

  // Rules that between them admit just these values, and so combine with other keywords as any rule does.
  // Strings, booleans and null share one. There is one rule for one value, and for none.
  std::vector<RuleId> value_rules(const std::vector<Subschema>& values, const std::string& place) {
    std::vector<RuleId> result;
    Demands shared{.kinds = 0};
    std::vector<TextId> texts;
    for (const Subschema& value : values) {
      if (value.json->is_string()) {
        shared.kinds |= string_bit;
        texts.push_back(text_id(text_of(value)));
      } else if (value.json->is_null() || value.json->is_boolean()) {
        shared.kinds |= word_bit(*value.json);
      } else {
        result.push_back(rules_.add(value.place, demands_of_value(value), budget_));
      }
    }
    sort_distinct(texts);
    shared.texts = std::move(texts);
    if (shared.kinds != 0 || result.empty()) result.push_back(rules_.add(place, std::move(shared), budget_));
    return result;
  }

  // Of a number, an array or an object.
  Demands demands_of_value(const Subschema& value) {
    const Json& json = *value.json;
    if (json.is_number())
      return {.kinds = json.is_number_float() ? number_bits : integer_bit, .range = range_of_one(value)};
    Demands demands{.kinds = json.is_array() ? array_bit : object_bit};
    if (json.is_array()) {
      for (const Subschema& item : elements(value))
        demands.first_items.push_back(value_rules({item}, item.place));
      demands.item_count.least = demands.item_count.most = json.size();
      return demands;
    }
    for (const auto& [name, member] : json.get_ref<const Json::object_t&>()) {
      const Subschema inner = value.within(name, member);
      demands.properties.push_back({text_id(name), value_rules({inner}, inner.place), true});
    }
    demands.other_values = value_rules({}, value.place);
    demands.lists_properties = true;
    return demands;
  }

  const Json& document_;
  Budget& budget_;
  Rules rules_;
  Subschema schema_{};  // the one being read
  std::deque<Subschema> pending_;
  std::map<const Json*, RuleId> ids_;
  std::map<std::string, RuleId> targets_;
  std::map<std::string, TextId> text_ids_;
  std::map<std::string, LanguageId> language_ids_;
};

}  // namespace

RuleId Rules::add(const std::string& place, Demands demands, Budget& budget) {
  budget.spend(80 + place.size() / 4);
  all.push_back({place, std::move(demands)});
  return all.size() - 1;
}

Rules read_rules(std::string_view schema, Budget& budget) {
  const Json document = parse_document(schema);
  return RuleReader(document, budget).read();
}

}  // namespace quern::grammar
