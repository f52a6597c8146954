#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <utility>

#include "base/ascii.h"
#include "base/printable.h"

namespace quern {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_redirects = 10;
constexpr size_t most_unwanted_bytes = 1 << 20;  // of headers, and of bodies that are not the file

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* pointer, void (*release)(T*)) {
  if (pointer == nullptr) throw std::bad_alloc();
  return {pointer, release};
}

// Null if malformed. `reference` may be relative to `base`.
Owned<CURLU> parse_url(const std::string& base, const std::string& reference = "") {
  auto url = own(curl_url(), curl_url_cleanup);
  const auto set = [&](const std::string& text) {
    return curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  };
  if (!set(base) || (!reference.empty() && !set(reference))) url.reset();
  return url;
}

std::string url_part(const Owned<CURLU>& url, CURLUPart part) {
  char* text = nullptr;
  if (!url || curl_url_get(url.get(), part, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) return "";
  const auto owner = own<void>(text, curl_free);
  return text;
}

// Empty unless this is an HTTP or HTTPS address.
std::string origin_of(const std::string& address) {
  const auto url = parse_url(address);
  const std::string scheme = url_part(url, CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = url_part(url, CURLUPART_PORT);
  return scheme + "://" + url_part(url, CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  return url_part(parse_url(base, reference), CURLUPART_URL);
}

// For a libcurl that was built on another distribution, whose file of certificate authorities is not here.
// Null if it is here, or no other is.
const char* other_authorities() {
  const auto is_here = [](const char* file) {
    std::error_code ignored;
    return std::filesystem::exists(file, ignored);
  };
  const char* built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (built_in == nullptr || is_here(built_in)) return nullptr;
  constexpr std::array files = {"/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch
                                "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
                                "/etc/ssl/ca-bundle.pem",                             // SUSE
                                "/etc/ssl/cert.pem"};                                 // Alpine
  const auto found = std::ranges::find_if(files, is_here);
  return found == files.end() ? nullptr : *found;
}

bool uses_schannel() {
  const char* library = curl_version_info(CURLVERSION_NOW)->ssl_version;
  return library != nullptr && std::string_view(library) == "Schannel";
}

// One request and its response, with no redirect followed.
class Exchange {
 public:
  Exchange(CURLM* connections, const HubSettings& settings, const HttpRequest& request,
           HttpResponse& response)
      : connections_(connections), settings_(settings), request_(request), response_(response) {
    configure();
    if (curl_multi_add_handle(connections_, handle_.get()) != CURLM_OK) throw std::bad_alloc();
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { curl_multi_remove_handle(connections_, handle_.get()); }

  void run(Clock::time_point deadline) {
    for (auto last_heartbeat = Clock::now(); advance();) {
      const auto now = Clock::now();
      if (now > deadline || now - last_heard_ > settings_.stall_timeout) {
        throw TransientError(fmt::format("{} did not answer in time", response_.origin));
      }
      if (now - last_heartbeat >= heartbeat_interval) {
        request_.heartbeat();
        last_heartbeat = now;
      }
      curl_multi_poll(connections_, nullptr, 0, static_cast<int>(heartbeat_interval.count()), nullptr);
    }
    if (thrown_) std::rethrow_exception(thrown_);
    int queued = 0;
    const CURLMsg* done = curl_multi_info_read(connections_, &queued);
    check(done != nullptr ? done->data.result : CURLE_FAILED_INIT);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(handle_.get(), option, value); code != CURLE_OK) {
      fail(Code::unsupported, "libcurl refuses option {}: {}", static_cast<int>(option),
           curl_easy_strerror(code));
    }
  }

  void configure() {
    set(CURLOPT_URL, response_.url.c_str());
    set(CURLOPT_USERAGENT, "quern");
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // or giving up would wait for a name lookup that hangs
#endif
    set(CURLOPT_BUFFERSIZE, 512L * 1024);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &receive<&Exchange::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &receive<&Exchange::take_body>);
    set(CURLOPT_WRITEDATA, this);
    if (request_.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request_.first_byte).c_str());
    if (response_.from_endpoint && !settings_.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
    }
    if (response_.origin.starts_with("http:") && !settings_.http_proxy.empty()) {
      set(CURLOPT_PROXY, settings_.http_proxy.c_str());
    }
    if (!settings_.ca_file.empty()) {
      for (auto option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO})
        set(option, to_utf8(settings_.ca_file).c_str());
    } else if (const char* file = other_authorities()) {
      for (auto option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) set(option, file);
    }
    // Windows's TLS reads no folder of certificates, and by itself refuses any whose revocation it cannot
    // look up.
    if (uses_schannel()) {
      for (auto option : {CURLOPT_SSL_OPTIONS, CURLOPT_PROXY_SSL_OPTIONS})
        set(option, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
    } else if (!settings_.ca_folder.empty()) {
      for (auto option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH})
        set(option, to_utf8(settings_.ca_folder).c_str());
    }
  }

  // False once the exchange is over.
  bool advance() {
    int running = 0;
    if (const CURLMcode code = curl_multi_perform(connections_, &running); code != CURLM_OK) {
      fail(Code::internal, "libcurl failed: {}", curl_multi_strerror(code));
    }
    return running > 0;
  }

  // An exception must not unwind through libcurl.
  template <void (Exchange::*take)(std::string_view)>
  static size_t receive(char* bytes, size_t, size_t count, void* self) noexcept {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      (exchange.*take)({bytes, count});
      exchange.last_heard_ = Clock::now();
      return count;
    } catch (...) {
      exchange.thrown_ = std::current_exception();
      return count + 1;
    }
  }

  void take_header(std::string_view line) {
    count_unwanted(line);
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    if (line.starts_with("HTTP/")) response_.headers.clear();  // those of an interim response
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    const std::string name = ascii_upper(line.substr(0, colon));
    std::string& value = response_.headers[name];
    value = name == "LINK" ? std::move(value) + "," : "";
    value += ascii_trimmed(line.substr(colon + 1));
  }

  void take_body(std::string_view bytes) {
    if (!response_.succeeded()) return count_unwanted(bytes);
    if (!std::exchange(started_, true) && request_.on_start) request_.on_start(response_);
    request_.on_body(bytes);
  }

  void count_unwanted(std::string_view bytes) {
    unwanted_ += bytes.size();
    if (unwanted_ > most_unwanted_bytes) {
      throw TransientError(
          fmt::format("{} sent an overlong reply (HTTP {})", response_.origin, response_.status));
    }
  }

  void check(CURLcode code) const {
    if (code == CURLE_OK) return;
    const std::string cause = printable(detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      fail(Code::network,
           "cannot verify the certificate of {} ({}): set SSL_CERT_FILE to a file of the certificate "
           "authorities that your network uses",
           response_.origin, cause);
    }
    throw TransientError(fmt::format("the connection to {} failed ({})", response_.origin, cause));
  }

  CURLM* connections_;
  const HubSettings& settings_;
  const HttpRequest& request_;
  HttpResponse& response_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  Owned<CURL> handle_ = own(curl_easy_init(), curl_easy_cleanup);
  Clock::time_point last_heard_ = Clock::now();
  std::exception_ptr thrown_;
  size_t unwanted_ = 0;
  bool started_ = false;
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<uint64_t> HttpResponse::number(const std::string& name) const {
  const std::string text = header(name);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string HttpResponse::next_page() const {
  // <address>; rel="prev", <address>; rel="next"
  const std::string links = header("LINK");
  for (size_t open = links.find('<'); open != std::string::npos;) {
    const size_t close = links.find('>', open);
    if (close == std::string::npos) break;
    const size_t following = links.find('<', close);
    std::string parameters = ascii_upper(links.substr(close, following - close));
    std::erase_if(parameters, [](char c) { return c == '"' || c == ' '; });
    if (parameters.find(";REL=NEXT") != std::string::npos) {
      std::string next = resolve_url(url, links.substr(open + 1, close - open - 1));
      if (next.empty()) fail(Code::network, "{} gave a bad address for a listing's next page", origin);
      return next;
    }
    open = following;
  }
  return "";
}

HttpClient::HttpClient(const HubSettings& settings)
    : settings_(settings), endpoint_origin_(origin_of(settings.endpoint)) {
  if (endpoint_origin_.empty()) {
    fail(Code::invalid_argument, "the hub's address \"{}\" is not valid: set HF_ENDPOINT to one like {}",
         printable(settings.endpoint), HubSettings().endpoint);
  }
  if (std::ranges::any_of(settings.token, [](char c) { return c <= ' ' || c > '~'; })) {
    fail(
        Code::invalid_argument,
        "the hub token holds a space, line break or other odd character: correct HF_TOKEN or the token file");
  }
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) connections_ = curl_multi_init();
  if (connections_ == nullptr) fail(Code::internal, "libcurl cannot start: check its installation");
}

HttpClient::~HttpClient() { curl_multi_cleanup(connections_); }

// Redirects are followed here, not by libcurl, so that each hop gets its own decision on token and proxy.
HttpResponse HttpClient::get(const HttpRequest& request) {
  const auto deadline = request.time_limit ? Clock::now() + *request.time_limit : Clock::time_point::max();
  std::string url = request.url;
  for (int hop = 0; hop <= most_redirects; ++hop) {
    HttpResponse response{.url = url, .origin = origin_of(url)};
    if (response.origin.empty() ||
        (endpoint_origin_.starts_with("https:") && !response.origin.starts_with("https:"))) {
      fail(Code::network,
           "{} led to an address that is malformed or not HTTPS: check HF_ENDPOINT and the proxy settings",
           endpoint_origin_);
    }
    response.from_endpoint = ascii_upper(response.origin) == ascii_upper(endpoint_origin_);
    Exchange(connections_, settings_, request, response).run(deadline);
    const std::string location = response.header("LOCATION");
    if (response.status / 100 != 3 || location.empty()) return response;
    url = resolve_url(url, location);
  }
  fail(Code::network, "{} redirected more than {} times: check HF_ENDPOINT and the proxy settings",
       endpoint_origin_, most_redirects);
}

std::string url_encoded(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    const bool plain = is_ascii_word(c) || std::string_view("/-._~").find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

}  // namespace quern
