#pragma once

#include <string>
#include <vector>

#include "base/reporter.h"

namespace quern {

// The warnings of an attempt that may yet be thrown away.
class HeldWarnings {
 public:
  // Valid as long as this is.
  Reporter reporter() {
    return {[this](std::string_view message) { messages_.emplace_back(message); }};
  }

  void pass_to(const Reporter& reporter) const {
    for (const std::string& message : messages_) reporter.warn(message);
  }

 private:
  std::vector<std::string> messages_;
};

}  // namespace quern
