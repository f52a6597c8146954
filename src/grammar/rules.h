// A schema with its keywords checked and its references resolved.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/demands.h"
#include "grammar/language.h"

namespace quern::grammar {

// One subschema, or one value of an enum or a const.
struct Rule {
  std::string place;
  Demands demands;
  AllOf all_of;
  std::vector<std::vector<RuleId>> choices;  // a value satisfies at least one rule of each
  std::vector<RuleId> one_of;                // one of the choices, of which it must satisfy no more
};

struct Rules {
  std::deque<Rule> all;  // the first is the whole schema. References stay valid as it grows
  std::vector<std::string> texts;
  std::vector<Language> languages;

  RuleId add(const std::string& place, Demands demands, Budget& budget);
};

// Reads only what the root reaches.
Rules read_rules(std::string_view schema, Budget& budget);

}  // namespace quern::grammar
