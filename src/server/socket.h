// TCP: the server's only calls to the OS.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace quern::server {

using Clock = std::chrono::steady_clock;

class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  int descriptor() const { return descriptor_; }

  // Also true once the peer has closed its end.
  bool has_input_by(Clock::time_point deadline) const;
  // Zero at the end of input, on failure and at the deadline.
  size_t receive(std::span<char> bytes, Clock::time_point deadline) const;
  // False if the peer has gone, or takes nothing for as long as `patience`.
  bool send(std::string_view bytes, Clock::duration patience) const;
  bool has_peer_left() const;
  // Ends the output, and drops input until the peer closes. Closing with input unread would reset the
  // connection, and the peer could lose what was sent.
  void linger(Clock::time_point deadline) const;

 private:
  int descriptor_;
};

class Listener {
 public:
  // Takes the address, so that a mistake shows early. Clients are turned away until start(). Port 0 is any
  // that is free.
  Listener(const std::string& host, int port);

  void start() const;
  std::optional<Socket> accept_by(Clock::time_point deadline) const;

  const std::string& host() const { return host_; }
  bool is_loopback() const { return is_loopback_; }
  std::string url() const;

 private:
  [[noreturn]] void fail_to_listen() const;

  std::string host_;
  int port_;
  Socket socket_;
  bool is_loopback_ = false;
};

// Raises the process's limit on open files if need be. Returns how many of `wanted` it leaves room for.
size_t allow_connections(size_t wanted);

// Of an IPv4 or IPv6 address in digits. Any other text is not.
bool is_loopback_address(const std::string& address);

}  // namespace quern::server
