#include "server/api_error.h"

#include "base/json_string.h"

namespace quern::server {

std::string ApiError::json() const {
  const auto or_null = [](std::string_view text) { return text.empty() ? "null" : json_string(text); };
  const char* type = status_ >= 500   ? "server_error"
                     : status_ == 429 ? "rate_limit_error"
                                      : "invalid_request_error";
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})", json_string(what()),
                     type, or_null(param_), or_null(code_));
}

Response ApiError::response() const {
  Response response{.body = json(), .status = status_};
  if (status_ == 429 || status_ == 503) response.headers.emplace_back("Retry-After", "1");
  if (status_ == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

void blame(std::string param, const Error& error) {
  switch (error.code()) {
    case Code::context_full: throw ApiError(400, error.what(), std::move(param), "context_length_exceeded");
    case Code::invalid_argument:
    case Code::not_found:
    case Code::bad_file:
    case Code::unsupported: throw ApiError(400, error.what(), std::move(param));
    default: throw error;
  }
}

ApiError current_api_error() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (...) {
    const Error error = current_error();
    return {error.code() == Code::out_of_memory ? 503 : 500, error.what()};
  }
}

}  // namespace quern::server
