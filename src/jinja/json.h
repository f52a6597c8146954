// Reads a user's JSON as template values.
#pragma once

#include <string_view>

#include "jinja/value.h"

namespace quern::jinja {

// Keys keep their order, and every string, keys included, is marked as literal. Values are counted over all
// the documents of one reader.
class JsonReader {
 public:
  static constexpr size_t max_bytes = 16 << 20;
  static constexpr size_t max_depth = 60;
  static constexpr size_t max_values = 1'000'000;

  // Bad JSON is Code::invalid_argument, in a message that calls the document `what`.
  Value read(std::string_view json, std::string_view what);

 private:
  size_t values_ = 0;
};

}  // namespace quern::jinja
