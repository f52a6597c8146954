#include "server/socket.h"

#include <algorithm>
#include <array>
#include <memory>
#include <thread>

#include "base/descriptor.h"
#include "base/error.h"
#include "server/network.h"

namespace quern::server {
namespace {

bool may_retry() { return network::last_trouble() == network::Trouble::try_again; }

// The program's signals interrupt calls, on any thread.
bool becomes_ready(int descriptor, short event, Clock::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int ready = network::wait_for(descriptor, event, static_cast<int>(std::max<int64_t>(left, 0)));
    if (ready >= 0 || !may_retry()) return ready > 0;
  }
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) network::close_socket(descriptor_);
}

bool Socket::has_input_by(Clock::time_point deadline) const {
  return becomes_ready(descriptor_, POLLIN, deadline);
}

size_t Socket::receive(std::span<char> bytes, Clock::time_point deadline) const {
  while (Clock::now() < deadline) {
    const int64_t count = recv(descriptor_, bytes.data(), bytes.size(), 0);
    if (count >= 0) return static_cast<size_t>(count);
    if (!may_retry() || !has_input_by(deadline)) break;
  }
  return 0;
}

bool Socket::send(std::string_view bytes, Clock::duration patience) const {
  while (!bytes.empty()) {
    const int64_t count = network::send_some(descriptor_, bytes);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (!may_retry() || !becomes_ready(descriptor_, POLLOUT, Clock::now() + patience)) {
      return false;
    }
  }
  return true;
}

bool Socket::has_peer_left() const {
  char byte = 0;
  const int64_t count = recv(descriptor_, &byte, 1, MSG_PEEK);
  return count == 0 || (count < 0 && !may_retry());
}

void Socket::linger(Clock::time_point deadline) const {
  network::end_output(descriptor_);
  std::array<char, 16384> dropped;
  while (receive(dropped, deadline) > 0) continue;
}

Listener::Listener(const std::string& host, int port) : host_(host), port_(port) {
  network::start();
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    fail(Code::network, "cannot listen on \"{}\": {}; give --host an address of this machine", host,
         network::lookup_failure(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // A name such as localhost has both kinds of address, and every client tries IPv4's.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  socket_ = Socket(network::open_listener(chosen->ai_family));
  if (socket_.descriptor() < 0) fail_to_listen();
  if (bind(socket_.descriptor(), chosen->ai_addr, chosen->ai_addrlen) != 0) fail_to_listen();

  sockaddr_storage storage{};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> service{};
  if (getsockname(socket_.descriptor(), bound, &size) != 0 ||
      getnameinfo(bound, size, address.data(), address.size(), service.data(), service.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    fail_to_listen();
  }
  port_ = std::stoi(service.data());
  is_loopback_ = is_loopback_address(address.data());
}

void Listener::fail_to_listen() const {
  const bool is_port = network::last_trouble() == network::Trouble::port_refused;
  const Failure failure = last_failure();
  fail(Code::network, "cannot listen on {}: {}; choose another {}", url(), failure.reason,
       is_port ? "--port" : "--host");
}

void Listener::start() const {
  if (listen(socket_.descriptor(), SOMAXCONN) != 0) fail_to_listen();
}

std::optional<Socket> Listener::accept_by(Clock::time_point deadline) const {
  if (!socket_.has_input_by(deadline)) return std::nullopt;
  Socket accepted(network::accept_from(socket_.descriptor()));
  if (accepted.descriptor() < 0) {
    // Without a free descriptor, the client stays in the backlog and the caller would spin.
    if (network::last_trouble() == network::Trouble::no_descriptors) std::this_thread::sleep_until(deadline);
    return std::nullopt;
  }
  const int on = 1;
  setsockopt(accepted.descriptor(), IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on), sizeof on);
  return accepted;
}

std::string Listener::url() const {
  return host_.find(':') == std::string::npos ? fmt::format("http://{}:{}", host_, port_)
                                              : fmt::format("http://[{}]:{}", host_, port_);
}

bool is_loopback_address(const std::string& address) {
  in_addr four{};
  if (inet_pton(AF_INET, address.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  in6_addr six{};
  return inet_pton(AF_INET6, address.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

}  // namespace quern::server
