// A socket is a handle, of which only 32 bits count.
#include "server/network.h"

#include <algorithm>

#include "base/windows/win32.h"
#include "server/socket.h"

namespace quern::server {
namespace network {
namespace {

int prepared(SOCKET socket) {
  if (socket == INVALID_SOCKET) return -1;
  u_long on = 1;
  ioctlsocket(socket, FIONBIO, &on);
  return static_cast<int>(socket);
}

}  // namespace

void start() {
  WSADATA unused;
  if (const int status = WSAStartup(MAKEWORD(2, 2), &unused))
    fail(Code::network, "cannot use the network: {}", system_message(status));
}

// Here SO_REUSEADDR would let a second program take the port, and SO_EXCLUSIVEADDRUSE forbid a prompt
// restart.
int open_listener(int family) {
  return prepared(
      WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));
}

int accept_from(int listener) { return prepared(accept(listener, nullptr, nullptr)); }

void close_socket(int socket) { closesocket(socket); }

void end_output(int socket) { shutdown(socket, SD_SEND); }

int wait_for(int socket, short event, int milliseconds) {
  WSAPOLLFD request{static_cast<SOCKET>(socket), event};
  return WSAPoll(&request, 1, milliseconds);
}

int64_t send_some(int socket, std::string_view bytes) {
  bytes = bytes.substr(0, 1 << 20);
  return send(socket, bytes.data(), static_cast<int>(bytes.size()), 0);
}

Trouble last_trouble() {
  const int number = WSAGetLastError();
  if (number == WSAEWOULDBLOCK || number == WSAEINTR) return Trouble::try_again;
  if (number == WSAEADDRINUSE || number == WSAEACCES) return Trouble::port_refused;
  return number == WSAEMFILE || number == WSAENOBUFS ? Trouble::no_descriptors : Trouble::other;
}

std::string lookup_failure(int status) { return system_message(status); }

}  // namespace network

size_t allow_connections(size_t wanted) { return wanted; }

}  // namespace quern::server
