// Proves that a value written for one branch of a oneOf satisfies no other.
#pragma once

#include <set>
#include <utility>

#include "grammar/cases.h"

namespace quern::grammar {

class OneOfProver {
 public:
  OneOfProver(const Rules& rules, Cases& cases, Budget& budget)
      : rules_(rules), cases_(cases), budget_(budget) {}

  // Code::unsupported unless it finds a proof for each oneOf among the case's rules.
  void check(const Case& written);

 private:
  // Whether nothing that is written for the first is valid for the second, looking `depth` levels inside.
  bool excludes(const AllOf& written, const AllOf& other, int depth);
  bool excludes(const Demands& written, const AllOf& other, int depth);
  bool excludes(const Demands& written, const Demands& other, int depth);
  bool excludes_arrays(const Demands& written, const Demands& other, int depth);
  bool excludes_objects(const Demands& written, const Demands& other, int depth);
  const Property* find(const Demands& demands, TextId name);

  const Rules& rules_;
  Cases& cases_;
  Budget& budget_;
  std::set<std::pair<const Demands*, RuleId>> proved_;  // with the branch that was taken
};

}  // namespace quern::grammar
