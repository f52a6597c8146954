#include "hub/remote.h"

#include <algorithm>
#include <thread>

#include "base/ascii.h"
#include "base/numbers.h"
#include "base/printable.h"

namespace quern {
namespace {

constexpr int most_pages = 1000;
constexpr size_t most_files = 200'000;
constexpr std::chrono::seconds longest_pause{60};

void pause(std::chrono::milliseconds left, const Heartbeat& heartbeat) {
  for (; left.count() > 0; left -= heartbeat_interval) {
    heartbeat();
    std::this_thread::sleep_for(std::min(left, heartbeat_interval));
  }
}

}  // namespace

RemoteRepository::RemoteRepository(std::string name, const HubSettings& settings, const Reporter& reporter)
    : name_(std::move(name)),
      settings_(settings),
      reporter_(reporter),
      endpoint_(settings.endpoint.substr(0, settings.endpoint.find_last_not_of('/') + 1)),
      client_(settings) {}

Revision RemoteRepository::latest(bool in_a_hurry) {
  const Page page = get_page(fmt::format("{}/api/models/{}/revision/main", endpoint_, name_), in_a_hurry);
  return read_revision(page.text, page.response.origin);
}

RemoteFiles RemoteRepository::list(const std::string& commit) {
  try {
    return list_pages(commit);
  } catch (const Error& error) {
    if (error.code() != Code::not_found) throw;
  }
  // Some mirrors list only branches. That listing is the commit's if the branch has not moved meanwhile.
  RemoteFiles files = list_pages("main");
  if (latest(/*in_a_hurry=*/false).commit != commit)
    fail(Code::network, "{} changed while it was listed: try again", name_);
  return files;
}

RemoteFiles RemoteRepository::list_pages(const std::string& revision) {
  RemoteFiles files;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", endpoint_, name_, revision);
  for (int pages = 0; pages < most_pages && files.size() <= most_files; ++pages) {
    const Page page = get_page(url, /*in_a_hurry=*/false);
    files.merge(read_tree_page(page.text, page.response.origin));
    url = page.response.next_page();
    if (url.empty() && files.size() <= most_files) return files;
  }
  fail(Code::unsupported,
       "the listing of {} passes {} files or {} pages: download the model and give its path", name_,
       with_commas(most_files), with_commas(most_pages));
}

RemoteRepository::Page RemoteRepository::get_page(const std::string& url, bool in_a_hurry) {
  Page page;
  HttpRequest request{.url = url, .heartbeat = [&] { reporter_.progress("looking up " + name_, 0, 0); }};
  request.on_body = [&](std::string_view bytes) {
    if (page.text.size() + bytes.size() > largest_hub_document) {
      fail(Code::network, "the hub's description of {} passes {} bytes: check HF_ENDPOINT", name_,
           with_commas(largest_hub_document));
    }
    page.text += bytes;
  };
  const auto attempt = [&] {
    page.text.clear();
    page.response = client_.get(request);
    require_success(page.response, name_);
  };
  if (in_a_hurry) {
    request.time_limit = settings_.check_timeout;
    attempt();
  } else {
    persist(attempt, request.heartbeat, [] { return 0; });
  }
  return page;
}

void RemoteRepository::require_hash(const RemoteFile& file) const {
  // Anyone may list a gated repository, but its hashes come as asterisks.
  if (file.hash.starts_with('*')) fail_as_gated();
  if (!is_hex_digest(file.hash, file.is_lfs ? 64 : 40)) {
    fail(Code::network, "the hub gives no valid checksum for {} of {}: check HF_ENDPOINT", file.path, name_);
  }
}

void RemoteRepository::get_file(const std::string& commit, const RemoteFile& file, HttpRequest request) {
  request.url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, commit, url_encoded(file.path));
  require_success(client_.get(request), fmt::format("{} of {}", file.path, name_));
}

void RemoteRepository::persist(const std::function<void()>& attempt, const Heartbeat& heartbeat,
                               const std::function<uint64_t()>& position) const {
  uint64_t record = position();
  for (int failures = 0;;) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      failures = position() > record ? 0 : failures + 1;
      record = std::max(record, position());
      if (failures >= std::max(settings_.attempts, 1)) {
        fail(Code::network,
             "cannot download {}: {}; check the network, HF_ENDPOINT and the proxy variables, or try again "
             "later",
             name_, error.what());
      }
      using std::chrono::milliseconds;
      const milliseconds backoff = settings_.retry_delay * (1 << std::clamp(failures - 1, 0, 16));
      pause(std::min<milliseconds>(std::max<milliseconds>(backoff, error.wait()), longest_pause), heartbeat);
    }
  }
}

void RemoteRepository::require_success(const HttpResponse& response, const std::string& subject) const {
  if (response.succeeded()) return;
  const long status = response.status;
  const std::string said = printable(response.header("X-ERROR-MESSAGE"));
  const std::string answer = fmt::format("HTTP {}{}{}", status, said.empty() ? "" : ", ", said);

  // A storage server's 403 means that a signed address ran out, and the hub gives a new one each time.
  if (status == 408 || status == 429 || status >= 500 || (status == 403 && !response.from_endpoint)) {
    const uint64_t wait =
        std::min<uint64_t>(response.number("RETRY-AFTER").value_or(0), longest_pause.count());
    throw TransientError(fmt::format("{} answered {}{}", response.origin, answer,
                                     status == 429 ? " (too many requests; HF_TOKEN raises the limit)" : ""),
                         std::chrono::seconds(wait));
  }
  if (response.header("X-ERROR-CODE") == "GatedRepo") fail_as_gated();
  const char* access = settings_.token.empty()
                           ? "set HF_TOKEN to a token that may read it"
                           : "check that the token (HF_TOKEN, or the token file) is valid "
                             "and may read it";
  // The hub does not tell a stranger whether a private repository exists, so 401 is also its "no such name".
  if (status == 401 || status == 404) {
    fail(Code::not_found, "{} was not found at {} ({}): check the spelling, and if it is private, {}",
         subject, response.origin, answer, access);
  }
  if (status == 403)
    fail(Code::network, "{} denies access to {} ({}): {}", response.origin, subject, answer, access);
  fail(Code::network, "{} refused the request for {} ({}): check HF_ENDPOINT and the proxy settings",
       response.origin, subject, answer);
}

void RemoteRepository::fail_as_gated() const {
  fail(Code::network, "{} is gated: accept its terms at {}/{}, and set HF_TOKEN to a token of that account",
       name_, endpoint_, name_);
}

}  // namespace quern
