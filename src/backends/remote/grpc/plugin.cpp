#include <arpa/inet.h>
#include <grpc/support/log.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "backends/kit/guarded.h"
#include "backends/remote/grpc/endpoint.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/printable.h"

namespace quern::remote {

Endpoint::Endpoint(const std::string& address) : host(address.substr(0, address.rfind(':'))) {
  const char* end = address.data() + address.size();
  const auto number = std::from_chars(std::min(address.data() + host.size() + 1, end), end, port);
  const bool is_bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (number.ec != std::errc() || number.ptr != end || port < 0 || port > 65535 || host.empty() ||
      host.find_first_of(is_bracketed ? "/?#@ " : ":/?#@ ") != std::string::npos) {
    fail(Code::invalid_argument,
         "\"{}\" is no worker's address: give HOST:PORT, such as 10.0.0.2:7700 or [::1]:7700",
         printable(address));
  }
  in_addr four = {};
  in6_addr six = {};
  is_loopback =
      host == "localhost" ||
      (inet_pton(AF_INET, host.c_str(), &four) == 1 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
      (is_bracketed && inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &six) == 1 &&
       IN6_IS_ADDR_LOOPBACK(&six));
}

std::string read_pem(const std::string& path, std::string_view kind) {
  std::string text(MappedFile::open(path_from_utf8(path))->text());
  if (text.find(fmt::format("{}-----", kind)) == std::string::npos)
    fail(Code::bad_file, "{} is not a PEM file with a {}: see docs/workers.md for how to make one", path,
         kind);
  return text;
}

std::string bearer(const std::string& token) {
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
    fail(Code::invalid_argument, "a worker's token may hold only ASCII letters, digits and punctuation");
  return "Bearer " + token;
}

namespace {

void connect_remote(const char* name, const quern_plugin_option* options, size_t option_count,
                    Connected* connected) {
  Credentials credentials;
  for (const auto& [key, value] : std::span(options, option_count)) {
    if (key == std::string_view("token")) credentials.token = value;
    if (key == std::string_view("ca")) credentials.ca = value;
    if (key == std::string_view("insecure")) credentials.insecure = value == std::string_view("1");
  }
  *connected =
      open_remote(name, [&](const std::string& place) { return connect_by_grpc(place, credentials); });
}

}  // namespace
}  // namespace quern::remote

const quern::Transport* quern_transport_entry() {
  using namespace quern;
  // gRPC would print what our errors say. From 1.65 on its log is Abseil's, which a library must leave alone.
#if !defined(GRPC_CPP_VERSION_MINOR) || GRPC_CPP_VERSION_MINOR < 65
  if (!environment_variable("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
#endif
  static const Transport transport = {transport_abi_version, kit::Guarded<remote::connect_remote>::call,
                                      kit::Guarded<remote::serve_by_grpc>::call};
  return &transport;
}
