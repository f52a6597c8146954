// A thread for each connection. With a fixed pool, waiting requests would keep /health and refusals waiting.
#include <atomic>
#include <future>
#include <list>

#include "server/api_error.h"
#include "server/http.h"

namespace quern::server {
namespace {

void turn_away(const Socket& socket) {
  const std::string body =
      ApiError(503, "the server has too many connections: try again shortly", "", "too_many_connections")
          .json();
  socket.send(fmt::format("HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
                          "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                          body.size(), body),
              {});
  socket.linger(Clock::now() + std::chrono::milliseconds(2));
}

class Clients {
 public:
  Clients(size_t most, const Handler& handler) : most_(most), handler_(handler) {}
  ~Clients() { welcome_ = Welcome::over; }

  void add(Socket socket) {
    if (threads_.size() >= most_) return turn_away(socket);
    const auto shared = std::make_shared<const Socket>(std::move(socket));
    try {
      // What goes wrong with one connection ends that one alone, in a future that nobody asks.
      threads_.push_back(std::async(std::launch::async, [this, own = shared]() mutable {
        const auto closing = std::move(own);
        converse(*closing, handler_, [this] { return welcome_.load(); });
      }));
    } catch (const std::system_error&) {
      turn_away(*shared);
    }
  }

  void forget_departed() {
    std::erase_if(threads_, [](const std::future<void>& thread) {
      return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    welcome_ = threads_.size() > most_ - most_ / 4 ? Welcome::brief : Welcome::full;
  }

 private:
  size_t most_;
  const Handler& handler_;
  std::atomic<Welcome> welcome_ = Welcome::full;
  std::list<std::future<void>> threads_;  // last, since destroying them waits for them
};

}  // namespace

void accept_clients(const Listener& listener, size_t most, const Handler& handler,
                    const std::function<bool()>& keep_going) {
  Clients clients(most, handler);
  while (keep_going()) {
    std::optional<Socket> socket = listener.accept_by(Clock::now() + std::chrono::milliseconds(50));
    clients.forget_departed();
    if (socket) clients.add(std::move(*socket));
  }
}

}  // namespace quern::server
