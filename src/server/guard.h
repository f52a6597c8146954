// Who may call the server.
#pragma once

#include "server/http.h"
#include "server/settings.h"

namespace quern::server {

class Guard {
 public:
  Guard(const Listener& listener, const Settings& settings) : listener_(listener), settings_(settings) {}

  // Refuses what a page from another site has made a browser send, unless that site is allowed.
  void check_site(const Request& request) const;
  // Lets an allowed site's page read the response.
  void share(const Request& request, Response& response) const;

  bool has_key(const Request& request) const;  // or needs none
  void check_key(const Request& request) const;

 private:
  bool is_own_name(const std::string& host) const;
  bool allows(std::string_view origin) const;

  const Listener& listener_;
  const Settings& settings_;
};

}  // namespace quern::server
