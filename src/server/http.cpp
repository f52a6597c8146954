// cpp-httplib reads and writes the messages, over our own sockets. Its own loop cannot tell a handler that
// the client has left, keeps a backlog of five, and does not bound a request's headers or its time.
#include "server/http.h"

#include <httplib.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/numbers.h"
#include "server/api_error.h"
#include "server/limits.h"

namespace quern::server {
namespace {

// NOLINTBEGIN(modernize-use-override): which of these the library declares depends on its version
class Wire final : public httplib::Stream {
 public:
  explicit Wire(const Socket& socket) : socket_(socket) {}

  bool has_input_by(Clock::time_point time) const { return !unread_.empty() || socket_.has_input_by(time); }
  // Reading fails after so many more bytes, or if they come too slowly.
  void expect(size_t bytes) {
    allowance_ = bytes;
    deadline_ = Clock::now() + arrival_time;
  }
  bool is_spent() const { return allowance_ == 0; }
  bool is_late() const { return Clock::now() >= deadline_; }

  ssize_t read(char* bytes, size_t capacity) {
    if (unread_.empty()) {
      unread_ = {buffer_.data(), socket_.receive(buffer_, deadline_)};
      deadline_ += std::chrono::microseconds(std::ssize(unread_) * 1000000 / slowest_upload);
    }
    const size_t count = unread_.copy(bytes, std::min(capacity, allowance_));
    unread_.remove_prefix(count);
    allowance_ -= count;
    return count > 0 ? static_cast<ssize_t>(count) : -1;
  }
  ssize_t write(const char* bytes, size_t size) {
    return socket_.send({bytes, size}, longest_stall) ? static_cast<ssize_t>(size) : -1;
  }

  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  time_t duration() const { return 0; }
  void get_remote_ip_and_port(std::string& /*address*/, int& /*port*/) const {}
  void get_local_ip_and_port(std::string& /*address*/, int& /*port*/) const {}
  socket_t socket() const { return 0; }  // the library would refuse one that select() cannot take

 private:
  const Socket& socket_;
  std::array<char, 16384> buffer_;
  std::string_view unread_;
  size_t allowance_ = 0;
  Clock::time_point deadline_;
};
// NOLINTEND(modernize-use-override)

// A server for one connection, so that its handlers know whose request they have.
class Session final : public Request, httplib::Server {
 public:
  Session(const Socket& socket, const server::Handler& handler) : socket_(socket), handler_(handler) {
    svr_sock_ = socket.descriptor();  // without one, it takes itself to be stopping and ends every stream
    set_keep_alive_timeout(idle_time.count());
    set_keep_alive_max_count(std::numeric_limits<int32_t>::max());
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      answer(response);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request&, httplib::Response& response, const Reader& reader) {
      reader_ = &reader;
      answer(response);
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request_ == nullptr) refuse_unread(const_cast<httplib::Request&>(request), response);
    });
  }
  ~Session() override { svr_sock_ = INVALID_SOCKET; }

  bool has_request_by(Clock::time_point time) const { return wire_.has_input_by(time); }

  // Whether another may follow.
  bool serve_request() {
    request_ = nullptr;
    is_last_ = false;
    wire_.expect(most_header_bytes);
    bool is_closed = false;
    return process(*this, is_closed) && !is_closed && !is_last_;
  }

  std::string header(const char* name) const override { return request_->get_header_value(name); }
  bool has_client_left() const override { return socket_.has_peer_left(); }

  std::string read_body(size_t limit) override {
    if (request_->is_multipart_form_data()) refuse("", "the body is a form, and {} takes JSON", path);
    std::string body;
    read(limit, [&](const Receiver& count) {
      return (*reader_)([&](const char* bytes, size_t size) {
        body.append(bytes, size);
        return count(size);
      });
    });
    return body;
  }

  std::vector<FormField> read_form(size_t limit) override {
    if (!request_->is_multipart_form_data())
      refuse("file", "{} takes multipart/form-data, with a file", path);
    std::vector<FormField> fields;
    read(limit, [&](const Receiver& count) {
      const auto begin_field = [&](const auto& field) {
        if (fields.size() == most_form_fields) refuse("", "the form has over {} fields", most_form_fields);
        if (field.name.empty()) {
          refuse(
              "file",
              R"(a part's Content-Disposition is not understood: write form-data; name="N"; filename="F", with the quotes and in that order)");
        }
        fields.push_back({field.name});
        return true;
      };
      return (*reader_)(begin_field, [&](const char* bytes, size_t size) {
        fields.back().content.append(bytes, size);
        return count(size);
      });
    });
    return fields;
  }

 private:
  using Reader = httplib::ContentReader;
  using Receiver = std::function<bool(size_t bytes)>;

  template <class Self>
  static bool process(Self& self, bool& is_closed) {
    const auto begin = [&](httplib::Request& request) { self.begin(request); };
    if constexpr (requires { self.process_request(self.wire_, false, is_closed, nullptr); }) {
      return self.process_request(self.wire_, false, is_closed, begin);
    } else {  // later versions take both ends' addresses
      return self.process_request(self.wire_, "", 0, "", 0, false, is_closed, begin);
    }
  }

  // Every response goes whole and as it is: the library's compression takes longer than most replies.
  static void ask_for_plain_response(httplib::Request& request) {
    request.ranges.clear();
    request.headers.erase("Accept-Encoding");
  }

  void begin(httplib::Request& request) {
    request_ = &request;
    method = request.method;
    path = std::exchange(request.path, "/");
    const std::string length = header("Content-Length");
    has_unread_body_ = request.has_header("Transfer-Encoding") || (!length.empty() && length != "0");
    ask_for_plain_response(request);
  }

  void make_last(httplib::Request& request) {
    is_last_ = true;
    request.headers.erase("Connection");
    request.set_header("Connection", "close");
  }

  void refuse_unread(httplib::Request& request, httplib::Response& response) {
    if (wire_.is_spent()) response.status = 431;
    const ApiError error(response.status,
                         fmt::format("the request's headers are not valid HTTP, came too slowly, or pass the "
                                     "limits of 8,192 bytes in a line and {} in all",
                                     with_commas(most_header_bytes)));
    response.set_content(error.json(), "application/json");
    ask_for_plain_response(request);
    make_last(request);
  }

  void read(size_t limit, const std::function<bool(const Receiver&)>& read_with) {
    if (!has_unread_body_) return;
    const auto too_large = [&] {
      return ApiError(413, fmt::format("the body passes the limit of {} bytes", with_commas(limit)), "",
                      "request_too_large");
    };
    // A small compressed body could stand for any amount.
    if (const std::string coding = header("Content-Encoding"); !coding.empty() && coding != "identity")
      throw ApiError(415, "the body has a Content-Encoding: send it uncompressed");
    if (request_->has_header("Transfer-Encoding")) {
      if (ascii_lower(header("Transfer-Encoding")) != "chunked")
        refuse("", "Transfer-Encoding must be chunked");
    } else if (!std::ranges::all_of(header("Content-Length"), is_ascii_digit)) {
      refuse("", "Content-Length is not a number");
    } else if (std::strtoull(header("Content-Length").c_str(), nullptr, 10) > limit) {
      throw too_large();
    }
    wire_.expect(2 * limit);  // with the framing of chunks and fields
    size_t total = 0;
    has_unread_body_ = !read_with([&](size_t bytes) { return (total += bytes) <= limit; });
    if (!has_unread_body_) return;
    if (total > limit || wire_.is_spent()) throw too_large();
    if (wire_.is_late()) throw ApiError(408, "the body came too slowly: send it again");
    refuse("", "the body is cut short, or its chunks or fields are malformed");
  }

  void answer(httplib::Response& theirs) {
    Response ours = handler_(*this);
    theirs.status = ours.status;
    for (const auto& [name, value] : ours.headers) theirs.set_header(name, value);
    const bool has_chunks = request_->version != "HTTP/1.0";
    if (has_unread_body_ || !has_chunks) make_last(*request_);
    if (!ours.stream) {
      if (!ours.body.empty()) theirs.set_header("Content-Type", ours.type);
      theirs.body = std::move(ours.body);
      return;
    }
    const auto provide = [stream = std::move(ours.stream)](size_t /*offset*/, httplib::DataSink& sink) {
      // An empty chunk would end the stream.
      stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
      sink.done();
      return true;
    };
    has_chunks ? theirs.set_chunked_content_provider(ours.type, provide)
               : theirs.set_content_provider(ours.type, provide);
  }

  const Socket& socket_;
  const server::Handler& handler_;
  Wire wire_{socket_};
  httplib::Request* request_ = nullptr;  // once its headers have been read
  const Reader* reader_ = nullptr;
  bool has_unread_body_ = false;
  bool is_last_ = false;
};

}  // namespace

void converse(const Socket& socket, const Handler& handler, const std::function<Welcome()>& welcome) {
  using namespace std::chrono_literals;
  Session session(socket, handler);
  for (auto idle_since = Clock::now();;) {
    if (session.has_request_by(Clock::now() + 100ms)) {
      if (!session.serve_request()) return socket.linger(Clock::now() + 2s);
      idle_since = Clock::now();
    }
    const Welcome now = welcome();
    if (now == Welcome::over || Clock::now() - idle_since > (now == Welcome::brief ? 1s : idle_time)) return;
  }
}

}  // namespace quern::server
