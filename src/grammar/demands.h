// What keywords ask of one value, leaving aside those that combine schemas.
#pragma once

#include <optional>
#include <vector>

#include "grammar/decimal.h"
#include "grammar/limits.h"

namespace quern::grammar {

// Indices into Rules.
using RuleId = uint32_t;
using TextId = uint32_t;
using LanguageId = uint32_t;

// A value must satisfy each, so an empty list admits everything.
using AllOf = std::vector<RuleId>;

enum KindBit : uint32_t {
  null_bit = 1,
  false_bit = 2,
  true_bit = 4,
  integer_bit = 8,
  fraction_bit = 16,  // never without integer_bit
  string_bit = 32,
  array_bit = 64,
  object_bit = 128,
  word_bits = null_bit | false_bit | true_bit,
  number_bits = integer_bit | fraction_bit,
  all_bits = 255,
};

struct Property {
  TextId name;
  AllOf value;
  bool is_required = false;

  bool operator==(const Property&) const = default;
};

struct Demands {
  uint32_t kinds = all_bits;

  NumberRange range;

  std::optional<std::vector<TextId>> texts;  // sorted
  std::vector<LanguageId> languages;         // sorted
  Counts length;

  std::vector<AllOf> first_items;
  AllOf later_items;
  Counts item_count;

  std::vector<Property> properties;  // in the order in which they are written
  AllOf other_values;
  AllOf names;
  bool lists_properties = false;
  bool mentions_others = false;

  const AllOf& item(size_t index) const {
    return index < first_items.size() ? first_items[index] : later_items;
  }
  bool writes_others() const { return mentions_others || !lists_properties; }

  // Keeps the values that satisfy both.
  void narrow(const Demands& other, Budget& budget);
  bool operator==(const Demands&) const = default;
};

}  // namespace quern::grammar
