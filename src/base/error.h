// The one exception type. The C API and the plugin ABI turn it into a status code and a message.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace quern {

// The values are those of quern_status.
enum class Code {
  invalid_argument = 1,  // the caller asked for something that makes no sense
  not_found = 2,
  bad_file = 3,     // damaged, or not what it claims to be
  unsupported = 4,  // well formed, but quern cannot do it
  out_of_memory = 5,
  context_full = 6,
  io = 7,
  network = 8,
  device = 9,
  cancelled = 10,
  internal = 11,
};

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

[[noreturn]] void fail_formatted(Code code, fmt::string_view format, fmt::format_args args);

// A message names the thing, the cause and the way out. It starts in lower case and has no full stop.
template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  fail_formatted(code, format, fmt::make_format_args(args...));
}

// The exception in flight, whatever its type. Call it inside a catch block.
Error current_error();

}  // namespace quern
