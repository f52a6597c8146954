#include "python/interpreter.h"

#include <thread>

#include "base/error.h"

namespace quern::python {
namespace {

// Taking the GIL from a busy thread takes 5 ms, which the work should not wait for often.
constexpr std::chrono::milliseconds report_interval(50);

const char* whole_c_string(std::string_view text, const char* name) {
  if (text.find('\0') != std::string_view::npos)
    fail(Code::invalid_argument, "{} holds a zero character: take it out", name);
  return text.data();
}

}  // namespace

void Unlocked::wait_for_exit() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

void Unlocked::lock() noexcept {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    wait_for_exit();
  }
}

Call::Call(nb::handle listener) : listener_(listener), reporter_{.size = sizeof reporter_, .user = this} {
  reporter_.on_warning = [](void* user, const char* message) {
    Call& self = *static_cast<Call*>(user);
    self.in_python([&] { self.listener_.attr("warn")(as_str(message)); });
  };
  reporter_.on_progress = [](void* user, const char* what, uint64_t done, uint64_t total) {
    return static_cast<Call*>(user)->progress(what, done, total) ? 1 : 0;
  };
}

bool Call::progress(std::string_view what, uint64_t done, uint64_t total) noexcept {
  const bool is_last = total > 0 && done == total;
  if (!is_last && std::chrono::steady_clock::now() < next_report_) return !raised_;
  in_python([&] { listener_.attr("progress")(as_str(what), done, total); });
  next_report_ = std::chrono::steady_clock::now() + report_interval;
  return !raised_;
}

nb::str as_str(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string_view as_utf8(const nb::str& text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<size_t>(size)};
}

const char* as_c_string(const nb::str& text, const char* name) { return whole_c_string(as_utf8(text), name); }

const char* as_c_string(const nb::bytes& path, const char* name) {
  return whole_c_string({path.c_str(), path.size()}, name);
}

}  // namespace quern::python
