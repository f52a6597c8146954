#include "server/network.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "server/socket.h"

namespace quern::server {
namespace network {
namespace {

// Afterwards, since macOS has no flags for this.
int prepared(int socket) {
  if (socket < 0) return socket;
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  fcntl(socket, F_SETFL, O_NONBLOCK);
  return socket;
}

}  // namespace

void start() {}

int open_listener(int family) {
  const int listener = prepared(socket(family, SOCK_STREAM, 0));
  // Not SO_REUSEPORT, with which a second server would take half of the first one's requests.
  const int on = 1;
  if (listener >= 0) setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return listener;
}

int accept_from(int listener) { return prepared(accept(listener, nullptr, nullptr)); }

void close_socket(int socket) { close(socket); }

void end_output(int socket) { shutdown(socket, SHUT_WR); }

int wait_for(int socket, short event, int milliseconds) {
  pollfd request{socket, event};
  return poll(&request, 1, milliseconds);
}

int64_t send_some(int socket, std::string_view bytes) {
  return send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

Trouble last_trouble() {
  if (errno == EAGAIN || errno == EINTR) return Trouble::try_again;
  if (errno == EADDRINUSE || errno == EACCES) return Trouble::port_refused;
  return errno == EMFILE || errno == ENFILE ? Trouble::no_descriptors : Trouble::other;
}

std::string lookup_failure(int status) { return gai_strerror(status); }

}  // namespace network

size_t allow_connections(size_t wanted) {
  constexpr size_t other_files = 128;
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted + other_files) return wanted;
  const rlimit raised{std::min<rlim_t>(wanted + other_files, files.rlim_max), files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return files.rlim_cur - std::min<size_t>(other_files, files.rlim_cur / 2);
}

}  // namespace quern::server
