// All that the program says. Results go to standard output; notes, warnings and progress to standard error.
#pragma once

#include <fmt/core.h>
#include <quern/quern.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace quern::cli {

class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void output(std::string_view text);
  template <class... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    output(fmt::format(format, std::forward<Args>(args)...));
  }

  // A line on standard error.
  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    prompt(fmt::format(format, std::forward<Args>(args)...) + '\n');
  }
  // Text on standard error, from the start of a line.
  void prompt(std::string_view text);
  // Ends output's unfinished line for the eye. A file or pipe gets no byte that is not the result.
  void end_line();

  // Shown only for work that takes a while. Fails if the user has interrupted.
  void progress(std::string_view what, uint64_t done, uint64_t total);
  // Passes the library's warnings and progress here.
  const quern_reporter* reporter() const { return &reporter_; }

 private:
  using Clock = std::chrono::steady_clock;

  void erase_bar();

  quern_reporter reporter_;
  bool has_terminal_;
  bool bar_shown_ = false;
  bool line_open_ = false;
  std::string task_;
  uint64_t task_done_ = 0;
  uint64_t task_done_at_start_ = 0;  // a resumed download does not start at zero
  Clock::time_point task_start_;
  Clock::time_point next_draw_;
};

// "134.52 M" and "1.24 B", as llama-bench writes them.
std::string parameter_count(double count);

}  // namespace quern::cli
