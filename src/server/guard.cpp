#include "server/guard.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/printable.h"
#include "server/api_error.h"

namespace quern::server {
namespace {

std::string without_port(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

// The time depends on the length of what was given, and on nothing of the secret.
bool is_secret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t index = 0; index < given.size(); ++index)
    difference = difference | static_cast<uint8_t>(given[index] ^ secret[index % secret.size()]);
  return difference == 0;
}

}  // namespace

bool Guard::is_own_name(const std::string& host) const {
  return host == "localhost" || host.ends_with(".localhost") || is_loopback_address(host) ||
         host == ascii_lower(listener_.host()) || std::ranges::count(settings_.hosts, host) > 0;
}

bool Guard::allows(std::string_view origin) const {
  return std::ranges::count(settings_.origins, origin) > 0;
}

void Guard::check_site(const Request& request) const {
  // A site can point its own name at loopback, and then its pages count as ours.
  const std::string host = ascii_lower(request.header("Host"));
  if (listener_.is_loopback() && !host.empty() && !is_own_name(without_port(host))) {
    throw ApiError(403,
                   fmt::format("the Host header is \"{}\" and this server is on loopback: if that name is "
                               "yours, start the server with --allow-host",
                               printable(host)),
                   "", "host_not_allowed");
  }
  // A browser sends a form's POST without asking first, so hiding the response would not be enough.
  const std::string origin = ascii_lower(request.header("Origin"));
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host) return;
  if (allows(origin) || allows("*")) return;
  throw ApiError(403,
                 fmt::format("pages from {} may not call this server: to let them, start it with --cors",
                             printable(origin)),
                 "", "origin_not_allowed");
}

void Guard::share(const Request& request, Response& response) const {
  if (settings_.origins.empty()) return;
  response.headers.emplace_back("Vary", "Origin");
  const std::string origin = allows("*") ? "*" : ascii_lower(request.header("Origin"));
  if (!allows(origin)) return;
  response.headers.emplace_back("Access-Control-Allow-Origin", origin);
  response.headers.emplace_back("Access-Control-Expose-Headers", "Retry-After, Quern-Warning");
  if (request.method != "OPTIONS") return;
  response.headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
  response.headers.emplace_back("Access-Control-Allow-Headers", "Authorization, *");  // * leaves that one out
  response.headers.emplace_back("Access-Control-Max-Age", "600");
}

bool Guard::has_key(const Request& request) const {
  if (settings_.api_key.empty()) return true;
  constexpr std::string_view scheme = "bearer ";
  const std::string given = request.header("Authorization");
  return ascii_lower(given.substr(0, scheme.size())) == scheme &&
         is_secret(ascii_trimmed(std::string_view(given).substr(scheme.size())), settings_.api_key);
}

void Guard::check_key(const Request& request) const {
  if (has_key(request)) return;
  throw ApiError(401, "the API key is missing or wrong: send it as \"Authorization: Bearer KEY\"", "",
                 "invalid_api_key");
}

}  // namespace quern::server
