// GET requests through libcurl. This is the one place that decides who sees the token.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/hub.h"

namespace quern {

// Called about ten times a second during any wait. It cancels by throwing.
using Heartbeat = std::function<void()>;
inline constexpr std::chrono::milliseconds heartbeat_interval{100};

// A failure that another attempt may get past.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, std::chrono::seconds wait = {})
      : Error(Code::network, message), wait_(wait) {}
  std::chrono::seconds wait() const { return wait_; }  // as the server asked

 private:
  std::chrono::seconds wait_;
};

struct HttpResponse {
  std::string url;     // after redirects; it may hold a signature, so messages show only the origin
  std::string origin;  // scheme, host and port
  bool from_endpoint = false;
  long status = 0;
  std::map<std::string, std::string> headers;  // names in upper case

  bool succeeded() const { return status == 200 || status == 206; }
  std::string header(const std::string& name) const;              // empty if absent
  std::optional<uint64_t> number(const std::string& name) const;  // empty unless the header is just digits
  std::string next_page() const;                                  // from the Link header; empty if none
};

// What the callbacks throw passes through get().
struct HttpRequest {
  std::string url;
  uint64_t first_byte = 0;
  std::optional<std::chrono::milliseconds> time_limit;  // of the whole exchange
  Heartbeat heartbeat;
  // These two see only a successful response, and only one that has a body. on_start may be empty.
  std::function<void(const HttpResponse&)> on_start;
  std::function<void(std::string_view bytes)> on_body;
};

// Keeps connections open between requests. For one thread; `settings` must outlive it.
class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // One attempt, following redirects. Any final status is returned, not thrown.
  HttpResponse get(const HttpRequest& request);

 private:
  const HubSettings& settings_;
  std::string endpoint_origin_;
  void* connections_ = nullptr;  // CURLM*
};

// Percent-encodes all but the slashes.
std::string url_encoded(std::string_view path);

}  // namespace quern
