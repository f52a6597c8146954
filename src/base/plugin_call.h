#pragma once

#include <quern/plugin.h>

#include <cstring>

#include "base/error.h"

namespace quern {

// A status from outside this library, which may be any number.
inline Code code_of(int32_t status) {
  return status > 0 && status <= static_cast<int32_t>(Code::internal) ? static_cast<Code>(status)
                                                                      : Code::device;
}

// Calls a plugin's entry whose last argument is the error, if it has that entry, and throws the error.
template <class Function, class... Args>
void call_plugin(Function* entry, Args... args) {
  if (entry == nullptr) return;
  quern_plugin_error error;
  error.message[0] = '\0';
  if (const int32_t status = entry(args..., &error); status != 0)
    throw Error(code_of(status), {error.message, strnlen(error.message, sizeof error.message)});
}

}  // namespace quern
