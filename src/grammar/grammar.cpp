#include "grammar/grammar.h"

#include <map>

#include "grammar/analysis.h"
#include "grammar/one_of.h"
#include "grammar/sets.h"

namespace quern::grammar {
namespace {

class GrammarBuilder {
 public:
  GrammarBuilder(Rules& rules, Budget& budget)
      : rules_(rules), budget_(budget), cases_(rules, budget), prover_(rules, cases_, budget) {}

  Grammar build() && {
    for (const std::string_view word : {"null", "false", "true"}) add({WordShape{word}});  // as in KindBit
    grammar_.reply = add({ArrayShape{{type_of({0})}, {1, 1}}});
    // Filling a type in may add others.
    for (TypeId type = 0; type < grammar_.types.size(); ++type) fill_in(type);
    return std::move(grammar_);
  }

 private:
  ShapeId add(Shape shape) {
    budget_.spend(64);
    grammar_.shapes.push_back(std::move(shape));
    return grammar_.shapes.size() - 1;
  }

  TypeId type_of(const AllOf& rules) {
    const auto [entry, is_new] = type_ids_.try_emplace(rules, grammar_.types.size());
    budget_.spend(rules.size() + (is_new ? 64 : 4));
    if (is_new) {
      grammar_.types.push_back({rules.empty() ? budget_.place() : rules_.all[rules.back()].place});
      type_rules_.push_back(&entry->first);
    }
    return entry->second;
  }

  void fill_in(TypeId type) {
    budget_.work_on(grammar_.types[type].place);
    std::vector<ShapeId> shapes;
    for (const Case& each : cases_.of(*type_rules_[type])) {
      const auto [entry, is_new] = shapes_.try_emplace(each.demands);
      if (is_new) entry->second = shapes_of(*each.demands);
      if (!entry->second.empty()) prover_.check(each);
      shapes.insert(shapes.end(), entry->second.begin(), entry->second.end());
    }
    sort_distinct(shapes);
    grammar_.types[type].shapes = std::move(shapes);
  }

  std::vector<ShapeId> shapes_of(const Demands& demands) {
    std::vector<ShapeId> shapes;
    for (ShapeId word = 0; (1U << word) & word_bits; ++word) {
      if (demands.kinds & (1U << word)) shapes.push_back(word);
    }
    const auto keep = [&](std::optional<ShapeId> shape) {
      if (shape) shapes.push_back(*shape);
    };
    if ((demands.kinds & number_bits) && !demands.range.is_empty()) keep(number_shape(demands));
    if ((demands.kinds & string_bit) && !demands.length.is_empty()) keep(string_shape(demands));
    if ((demands.kinds & array_bit) && !demands.item_count.is_empty()) keep(array_shape(demands));
    if (demands.kinds & object_bit) keep(object_shape(demands));
    return shapes;
  }

  std::optional<ShapeId> number_shape(const Demands& demands) {
    const bool is_integer = !(demands.kinds & fraction_bit);
    NumberShape shape(demands.range, is_integer);
    budget_.spend(128);
    if (shape.can_finish({}, 0)) return add({std::move(shape)});
    if (is_integer && !demands.range.low.is_large()) return std::nullopt;
    refuse(budget_.place(),
           "its numbers are too large, too small or too close together to be written safely; "
           "widen its minimum and maximum, or use a string");
  }

  std::optional<ShapeId> string_shape(const Demands& demands) {
    // Equal strings share a shape, and so count once against the limit on alternatives.
    std::vector<uint32_t> key = {demands.length.least, demands.length.most};
    key.insert(key.end(), demands.languages.begin(), demands.languages.end());
    if (demands.texts) {
      key.push_back(unlimited);
      key.insert(key.end(), demands.texts->begin(), demands.texts->end());
    }
    budget_.spend(key.size());
    const auto [entry, is_new] = string_shapes_.try_emplace(std::move(key));
    if (!is_new) return entry->second;

    Language language = demands.texts ? listed(*demands.texts) : Language::everything(budget_);
    for (const LanguageId id : demands.languages) language = language.within(rules_.languages[id], budget_);
    StringShape shape(std::move(language), demands.length, demands.texts.has_value(), budget_);
    if (shape.can_finish(0, 0)) entry->second = add({std::move(shape)});
    return entry->second;
  }

  Language listed(const std::vector<TextId>& ids) {
    std::vector<std::string_view> texts(ids.size());
    std::ranges::transform(ids, texts.begin(), [&](TextId id) { return std::string_view(rules_.texts[id]); });
    return Language::of_texts(std::move(texts), budget_);
  }

  ShapeId array_shape(const Demands& demands) {
    ArrayShape shape{.count = demands.item_count};
    for (size_t i = 0; i <= demands.first_items.size(); ++i) shape.items.push_back(type_of(demands.item(i)));
    return add({std::move(shape)});
  }

  ShapeId object_shape(const Demands& demands) {
    const auto key_type = [&](RuleId key) {
      AllOf rules = demands.names;
      rules.push_back(key);
      return type_of(rules);
    };
    ObjectShape shape;
    std::vector<TextId> names;
    for (const auto& [name, value, is_required] : demands.properties) {
      names.push_back(name);
      shape.members.push_back({name, key_type(key_named(name)), type_of(value), is_required});
      if (is_required) shape.required_end = shape.members.size();
    }
    if (demands.writes_others() && !admits_no_kind(demands.other_values)) {
      shape.members.push_back(
          {ObjectShape::other_names, key_type(key_other_than(names)), type_of(demands.other_values), false});
    }
    return add({std::move(shape)});
  }

  // True for "additionalProperties": false, which then costs no automaton for the other keys.
  bool admits_no_kind(const AllOf& rules) {
    return std::ranges::all_of(cases_.of(rules), [](const Case& each) { return each.demands->kinds == 0; });
  }

  RuleId key_named(TextId name) {
    const auto [entry, is_new] = named_keys_.try_emplace(name);
    if (is_new)
      entry->second = rules_.add(budget_.place(), {.kinds = string_bit, .texts = std::vector{name}}, budget_);
    return entry->second;
  }

  // A listed name that came again as another key would escape its own schema.
  RuleId key_other_than(const std::vector<TextId>& names) {
    const auto [entry, is_new] = other_keys_.try_emplace(names);
    if (is_new) {
      const auto language = static_cast<LanguageId>(rules_.languages.size());
      rules_.languages.push_back(Language::everything(budget_).without(listed(names), budget_));
      entry->second = rules_.add(budget_.place(), {.kinds = string_bit, .languages = {language}}, budget_);
    }
    return entry->second;
  }

  Rules& rules_;
  Budget& budget_;
  Cases cases_;
  OneOfProver prover_;
  Grammar grammar_;
  std::map<AllOf, TypeId> type_ids_;
  std::vector<const AllOf*> type_rules_;
  std::map<const Demands*, std::vector<ShapeId>> shapes_;
  std::map<std::vector<uint32_t>, std::optional<ShapeId>> string_shapes_;
  std::map<TextId, RuleId> named_keys_;
  std::map<std::vector<TextId>, RuleId> other_keys_;
};

}  // namespace

Grammar compile_schema(std::string_view schema) {
  Budget budget;
  Rules rules = read_rules(schema, budget);
  Grammar grammar = GrammarBuilder(rules, budget).build();
  find_heights(grammar);
  check_ambiguity(grammar, budget);
  return grammar;
}

}  // namespace quern::grammar
