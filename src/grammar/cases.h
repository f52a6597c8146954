// Multiplies out $ref, allOf, anyOf, oneOf and enum into a flat list of alternatives.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "grammar/rules.h"

namespace quern::grammar {

struct Case {
  AllOf rules;             // every one that applies, with one branch of each choice
  const Demands* demands;  // theirs, merged. Cases that differ only in rules that ask nothing share it
};

// What it returns lives as long as it does.
class Cases {
 public:
  Cases(const Rules& rules, Budget& budget) : rules_(rules), budget_(budget) {}

  // A oneOf counts as an anyOf here.
  const std::vector<Case>& of(const AllOf& rules);

 private:
  std::vector<AllOf> with_one_of(const std::vector<AllOf>& cases, std::span<const RuleId> branches);
  std::vector<AllOf> with_rule(AllOf rules, RuleId id);
  const Demands& merged(AllOf rules);

  const Rules& rules_;
  Budget& budget_;
  const Demands nothing_;
  std::vector<RuleId> expanding_;
  std::map<AllOf, std::vector<Case>> cases_;
  std::map<AllOf, Demands> merged_;
};

}  // namespace quern::grammar
