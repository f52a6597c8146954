#pragma once

#include "check/case.h"
#include "runtime/target.h"

namespace quern {

struct Timing {
  double seconds = 0;  // the median, of the case's last run
  double bytes = 0;    // that it must read or write at least once
  double operations = 0;
  std::vector<std::pair<std::string, double>> kernels;  // and their shares of the time, largest first
};

Timing time_case(const Case& test, const Target& target, int threads);

}  // namespace quern
