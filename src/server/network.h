// The calls on sockets that differ between systems, and the headers of those that do not. Only for
// socket.cpp.
#pragma once

#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#endif

#include <cstdint>
#include <string>
#include <string_view>

namespace quern::server::network {

// Before any other call. It may be repeated.
void start();

// These sockets never block, and no child process inherits them. -1 on failure.
int open_listener(int family);
int accept_from(int listener);
void close_socket(int socket);
void end_output(int socket);

// As poll() and send(). A peer that has gone raises no signal.
int wait_for(int socket, short event, int milliseconds);
int64_t send_some(int socket, std::string_view bytes);

// Of this thread's last call.
enum class Trouble : uint8_t { try_again, port_refused, no_descriptors, other };
Trouble last_trouble();

// For a status of getaddrinfo().
std::string lookup_failure(int status);

}  // namespace quern::server::network
