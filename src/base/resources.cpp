#include "base/resources.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"

namespace quern {

int default_thread_count() { return std::clamp(usable_cores(), 1, most_threads); }

int resolve_thread_count(int asked) {
  if (asked < 0 || asked > most_threads) {
    fail(Code::invalid_argument, "cannot use {} threads: give 1 to {}, or 0 for the default", asked,
         most_threads);
  }
  return asked == 0 ? default_thread_count() : std::min(asked, startable_threads());
}

int64_t spare_memory() {
  const int64_t limit = memory_limit();
  return std::min(available_memory().value_or(limit), limit) / 8 * 7;
}

}  // namespace quern
