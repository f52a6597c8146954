// One repository on the hub: its addresses, the meaning of its refusals, and when to try again.
#pragma once

#include <functional>
#include <string>

#include "hub/documents.h"
#include "hub/http.h"

namespace quern {

// For one thread. `settings` and `reporter` must outlive it.
class RemoteRepository {
 public:
  RemoteRepository(std::string name, const HubSettings& settings, const Reporter& reporter);

  // The tip of the main branch. In a hurry, one attempt within the check timeout.
  Revision latest(bool in_a_hurry);
  RemoteFiles list(const std::string& commit);

  // Fails unless the file's hash can name a blob and check a download.
  void require_hash(const RemoteFile& file) const;

  // One attempt. It fills in the request's address.
  void get_file(const std::string& commit, const RemoteFile& file, HttpRequest request);

  // Repeats `attempt` while it throws TransientError. Whenever `position` passes its record, the count of
  // attempts starts again.
  void persist(const std::function<void()>& attempt, const Heartbeat& heartbeat,
               const std::function<uint64_t()>& position) const;

 private:
  struct Page {
    HttpResponse response;
    std::string text;
  };

  Page get_page(const std::string& url, bool in_a_hurry);
  RemoteFiles list_pages(const std::string& revision);
  void require_success(const HttpResponse& response, const std::string& subject) const;
  [[noreturn]] void fail_as_gated() const;

  std::string name_;
  const HubSettings& settings_;
  const Reporter& reporter_;
  std::string endpoint_;
  HttpClient client_;
};

}  // namespace quern
