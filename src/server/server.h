// OpenAI's HTTP API, over the C API.
#pragma once

#include <functional>
#include <span>

#include "server/served_model.h"
#include "server/settings.h"
#include "server/socket.h"

namespace quern::server {

// Serves at most one model for each task. Once `should_stop` says so, it refuses new requests, and returns
// when those that it had taken on are done.
void serve(const Listener& listener, std::span<ServedModel* const> models, const Settings& settings,
           const Log& log, const std::function<bool()>& should_stop);

}  // namespace quern::server
