// A worker's device, as a plugin.
#pragma once

#include <functional>
#include <memory>

#include "backends/remote/protocol.h"
#include "base/transport_abi.h"

namespace quern::remote {

// A connection to a worker. Destroying it does not wait for the worker.
class Link {
 public:
  virtual ~Link() = default;
  // Fails with Code::network and the cause alone, in bounded time. It is not called again after that.
  virtual Reply exchange(const Request& request) = 0;
};

// `make_link` gets what the name has between its kind and any "/N".
Connected open_remote(std::string_view name,
                      const std::function<std::unique_ptr<Link>(const std::string& place)>& make_link);

}  // namespace quern::remote
