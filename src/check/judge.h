// Holds one device to another on one case.
#pragma once

#include <set>

#include "check/runner.h"

namespace quern {

struct Judgement {
  enum class Outcome : uint8_t { passed, failed, skipped };

  Outcome outcome = Outcome::passed;
  std::string reason;
  double error = 0;
  bool expanded = false;          // the device ran a decomposition
  std::set<std::string> kernels;  // that ran
};

// Of each run.
std::vector<Outputs> run_case(const Case& test, const Target& target, int threads);

// Runs the case guarded; then twice over in a larger instance with one thread; then, if `thorough`, with each
// row of the kernel table that ran switched off in turn, so that the next best runs too. With `followed`,
// that one is switched off as well, and so on, unless it is in the set, which it joins. A device that cannot
// make the outputs skips the case. `expected` is called at most once.
Judgement judge(const Case& test, const Target& target,
                const std::function<const std::vector<Outputs>&()>& expected, int threads, bool thorough,
                std::set<std::string>* followed = nullptr);

}  // namespace quern
