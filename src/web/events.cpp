#include "web/events.h"

#include "base/host.h"

namespace quern::web {

bool send(const json& event) {
  return ask_host(event.dump(-1, ' ', false, json::error_handler_t::replace)) == "true";
}

const quern_reporter reporter = {
    .size = sizeof(quern_reporter),
    .on_warning = [](void*, const char* message) { send({{"event", "warning"}, {"message", message}}); },
    .on_progress =
        [](void*, const char* what, uint64_t done, uint64_t total) {
          return send({{"event", "progress"}, {"what", what}, {"done", done}, {"total", total}}) ? 1 : 0;
        }};

}  // namespace quern::web
