#pragma once

#include <quern/plugin.h>

#include "base/error.h"

namespace quern::kit {

// Guarded<f>::call takes f's arguments and then the error, and turns an exception into a status.
template <auto Function>
struct Guarded;
template <class... Args, void (*Function)(Args...)>
struct Guarded<Function> {
  static int32_t call(Args... args, quern_plugin_error* error) noexcept {
    try {
      Function(args...);
      return 0;
    } catch (...) {
      const Error caught = current_error();
      error->message[std::string_view(caught.what()).copy(error->message, sizeof error->message - 1)] = '\0';
      return static_cast<int32_t>(caught.code());
    }
  }
};

}  // namespace quern::kit
