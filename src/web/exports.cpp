// What a module exports. Addresses and sizes are doubles, as in base/host.cpp.
#include <cstdlib>

#include "web/session.h"

using namespace quern;

namespace {

template <class T>
T* pointer(double address) {
  return reinterpret_cast<T*>(static_cast<uintptr_t>(address));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

extern "C" {

// 0 if there is no room.
QUERN_API double quern_allocate(double size) {
  if (size >= static_cast<double>(PTRDIFF_MAX)) return 0;
  return static_cast<double>(reinterpret_cast<uintptr_t>(std::malloc(static_cast<size_t>(size))));
}

QUERN_API void quern_release(double address) { std::free(pointer<void>(address)); }

// One at a time. The answer is the last event.
QUERN_API double quern_call(double request, double length, double samples, double sample_count) {
  static web::Session session;
  web::json answer;
  try {
    const auto parsed =
        web::json::parse(std::string_view(pointer<char>(request), static_cast<size_t>(length)));
    answer = {{"event", "result"},
              {"value", session.serve(parsed, {pointer<float>(samples), static_cast<size_t>(sample_count)})}};
  } catch (const web::json::exception& error) {
    answer = {{"event", "failure"}, {"code", QUERN_INVALID_ARGUMENT}, {"message", error.what()}};
  } catch (...) {
    const Error error = current_error();
    answer = {{"event", "failure"}, {"code", error.code()}, {"message", error.what()}};
  }
  web::send(answer);
  return 0;
}
}
