#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/error.h"

namespace quern {

// How long work talks to its caller, since the library never prints. Either callback may be empty.
// They are called only on the thread that started the work.
struct Reporter {
  std::function<void(std::string_view message)> on_warning;
  // `total` is 0 when unknown. Returning false cancels the work.
  std::function<bool(std::string_view what, uint64_t done, uint64_t total)> on_progress;

  void warn(std::string_view message) const {
    if (on_warning) on_warning(message);
  }

  void progress(std::string_view what, uint64_t done, uint64_t total) const {
    if (on_progress && !on_progress(what, done, total)) fail(Code::cancelled, "{}: cancelled", what);
  }
};

}  // namespace quern
