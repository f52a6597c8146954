// A failure as OpenAI's API words it.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "base/error.h"
#include "server/http.h"

namespace quern::server {

// No client reads this status. It is for the metrics.
inline constexpr int client_left = 499;

class ApiError : public std::runtime_error {
 public:
  // An empty `param` or `code` is null.
  ApiError(int status, const std::string& message, std::string param = "", const char* code = "")
      : std::runtime_error(message), status_(status), param_(std::move(param)), code_(code) {}

  int status() const { return status_; }
  std::string json() const;
  Response response() const;

 private:
  int status_;
  std::string param_;
  const char* code_;
};

// A bad request, whose fault lies in the field `param`.
template <class... Args>
[[noreturn]] void refuse(std::string param, fmt::format_string<Args...> format, Args&&... args) {
  throw ApiError(400, fmt::vformat(format, fmt::make_format_args(args...)), std::move(param));
}

// Lays one of the library's failures on the field `param`, if input can cause it. Any other is thrown as it
// is.
[[noreturn]] void blame(std::string param, const Error& error);

// The exception in flight, whatever its type. Call it inside a catch block.
ApiError current_api_error();

}  // namespace quern::server
