// Requests and responses, whatever carries them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/socket.h"

namespace quern::server {

struct FormField {
  std::string name;
  std::string content;
};

// It lives until its response has been sent, a streamed one too.
class Request {
 public:
  virtual ~Request() = default;

  // Empty if there is none.
  virtual std::string header(const char* name) const = 0;
  // Of a POST, once, before the handler returns. A body past the limit is refused as soon as that is known.
  virtual std::string read_body(size_t limit) = 0;
  virtual std::vector<FormField> read_form(size_t limit) = 0;
  virtual bool has_client_left() const = 0;

  std::string method;
  std::string path;
};

// False once the client has gone.
using Send = std::function<bool(std::string_view)>;

struct Response {
  std::string body;
  std::string type = "application/json";
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers;
  // In place of the body. It returns the status that its outcome would have had, and does not throw.
  std::function<int(const Send&)> stream;
};

// It does not throw.
using Handler = std::function<Response(Request&)>;

// How long an idle connection is kept.
enum class Welcome : uint8_t { full, brief, over };

// Answers one client's requests in turn, until it leaves or outstays its welcome.
void converse(const Socket& socket, const Handler& handler, const std::function<Welcome()>& welcome);

// Gives each client a thread, up to `most` of them, for as long as `keep_going` says. Then it waits for the
// responses that have been begun.
void accept_clients(const Listener& listener, size_t most, const Handler& handler,
                    const std::function<bool()>& keep_going);

}  // namespace quern::server
