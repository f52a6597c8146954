// What both ends of a gRPC connection need.
#pragma once

#include <string>

#include "backends/remote/client.h"

namespace quern::remote {

struct Endpoint {
  // HOST:PORT, with an IPv6 address in brackets.
  explicit Endpoint(const std::string& address);

  std::string host;
  int port = 0;
  bool is_loopback = false;
};

// Fails unless it has a block of that kind, such as "CERTIFICATE".
std::string read_pem(const std::string& path, std::string_view kind);
// Fails for one that cannot be a header's value.
std::string bearer(const std::string& token);
inline constexpr const char* token_header = "authorization";

struct Credentials {
  std::string token, ca;
  bool insecure = false;
};
std::unique_ptr<Link> connect_by_grpc(const std::string& address, const Credentials& credentials);
void serve_by_grpc(const WorkerSettings* settings);

}  // namespace quern::remote
