#include "server/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace quern::server {
namespace {

// The program's signals interrupt calls, on any thread.
bool becomes_ready(int descriptor, short event, Clock::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd request{descriptor, event};
    const int ready = poll(&request, 1, static_cast<int>(std::max<int64_t>(left, 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

bool may_retry() { return errno == EAGAIN || errno == EINTR; }

void switch_on(const Socket& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.descriptor(), level, option, &on, sizeof on);
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool Socket::has_input_by(Clock::time_point deadline) const {
  return becomes_ready(descriptor_, POLLIN, deadline);
}

size_t Socket::receive(std::span<char> bytes, Clock::time_point deadline) const {
  while (Clock::now() < deadline) {
    const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count >= 0) return static_cast<size_t>(count);
    if (!may_retry() || !has_input_by(deadline)) break;
  }
  return 0;
}

bool Socket::send(std::string_view bytes, Clock::duration patience) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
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
  const ssize_t count = recv(descriptor_, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
  return count == 0 || (count < 0 && !may_retry());
}

void Socket::linger(Clock::time_point deadline) const {
  shutdown(descriptor_, SHUT_WR);
  std::array<char, 16384> dropped;
  while (receive(dropped, deadline) > 0) continue;
}

Listener::Listener(const std::string& host, int port) : host_(host), port_(port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    fail(Code::network, "cannot listen on \"{}\": {}; give --host an address of this machine", host,
         gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // A name such as localhost has both kinds of address, and every client tries IPv4's.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  socket_ = Socket(socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (socket_.descriptor() < 0) fail_to_listen(errno);
  // Not SO_REUSEPORT, with which a second server would take half of the first one's requests.
  switch_on(socket_, SOL_SOCKET, SO_REUSEADDR);
  if (bind(socket_.descriptor(), chosen->ai_addr, chosen->ai_addrlen) != 0) fail_to_listen(errno);

  sockaddr_storage storage{};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> service{};
  if (getsockname(socket_.descriptor(), bound, &size) != 0 ||
      getnameinfo(bound, size, address.data(), address.size(), service.data(), service.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    fail_to_listen(errno);
  }
  port_ = std::stoi(service.data());
  is_loopback_ = is_loopback_address(address.data());
}

void Listener::fail_to_listen(int number) const {
  fail(Code::network, "cannot listen on {}: {}; choose another {}", url(),
       std::generic_category().message(number),
       number == EADDRINUSE || number == EACCES ? "--port" : "--host");
}

void Listener::start() const {
  if (listen(socket_.descriptor(), SOMAXCONN) != 0) fail_to_listen(errno);
}

std::optional<Socket> Listener::accept_by(Clock::time_point deadline) const {
  if (!socket_.has_input_by(deadline)) return std::nullopt;
  Socket accepted(accept4(socket_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  if (accepted.descriptor() < 0) {
    // Without a free descriptor, the client stays in the backlog and the caller would spin.
    if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_until(deadline);
    return std::nullopt;
  }
  switch_on(accepted, IPPROTO_TCP, TCP_NODELAY);
  return accepted;
}

std::string Listener::url() const {
  return host_.find(':') == std::string::npos ? fmt::format("http://{}:{}", host_, port_)
                                              : fmt::format("http://[{}]:{}", host_, port_);
}

size_t allow_connections(size_t wanted) {
  constexpr size_t other_files = 128;
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted + other_files) return wanted;
  const rlimit raised{std::min<rlim_t>(wanted + other_files, files.rlim_max), files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return files.rlim_cur - std::min<size_t>(other_files, files.rlim_cur / 2);
}

bool is_loopback_address(const std::string& address) {
  in_addr four{};
  if (inet_pton(AF_INET, address.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  in6_addr six{};
  return inet_pton(AF_INET6, address.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

}  // namespace quern::server
