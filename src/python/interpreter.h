// Running the library without the GIL, and calling back into Python from there.
#pragma once

#include <nanobind/nanobind.h>
#include <quern/quern.h>

#include <chrono>
#include <exception>
#include <string>
#include <string_view>

namespace quern::python {

namespace nb = nanobind;

// Releases the GIL for its lifetime.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock(); }

  // Runs `work` with the GIL, and gives what it threw.
  template <class Work>
  std::exception_ptr locked(Work work) noexcept {
    std::exception_ptr thrown;
    lock();
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
      if (!thrown) wait_for_exit();
    }
    thread_ = PyEval_SaveThread();
    return thrown;
  }

 private:
  // At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding it, which would abort
  // the process in the library's frames. Such a thread waits here instead.
  [[noreturn]] static void wait_for_exit();
  void lock() noexcept;

  PyThreadState* thread_;
};

// One call into the library, which tells a Python `Listener` of warnings and progress. Python runs its signal
// handlers as it enters the listener, which is how Ctrl-C arrives. Whatever is raised cancels the call.
class Call {
 public:
  explicit Call(nb::handle listener);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const quern_reporter* reporter() const { return &reporter_; }

  // Runs `work` without the GIL. The listener's exception comes out in place of the library's.
  template <class Work>
  void run(Work work) {
    try {
      Unlocked unlocked;
      unlocked_ = &unlocked;
      work();
    } catch (...) {
      if (!raised_) throw;
    }
    if (raised_) std::rethrow_exception(raised_);
  }

  // For callbacks inside `run`: runs `work` with the GIL. False if the call is to stop.
  template <class Work>
  bool in_python(Work work) noexcept {
    if (!raised_) raised_ = unlocked_->locked(work);
    return !raised_;
  }

  bool progress(std::string_view what, uint64_t done, uint64_t total) noexcept;

 private:
  nb::handle listener_;
  quern_reporter reporter_;
  Unlocked* unlocked_ = nullptr;
  std::exception_ptr raised_;
  std::chrono::steady_clock::time_point next_report_;
};

// Messages may quote a file's name or content, which need not be UTF-8.
nb::str as_str(std::string_view text);

// The UTF-8 lives as long as `text`. A lone surrogate raises UnicodeEncodeError.
std::string_view as_utf8(const nb::str& text);
// Refuses a zero byte, at which the C API would take the text to end.
const char* as_c_string(const nb::str& text, const char* name);
const char* as_c_string(const nb::bytes& path, const char* name);

}  // namespace quern::python
