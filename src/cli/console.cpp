#include "cli/console.h"

#include <algorithm>

#include "base/numbers.h"
#include "cli/terminal.h"

namespace quern::cli {
namespace {

using namespace std::chrono_literals;

// The start of `text` that fits, ending on a whole character. No character is wider than its bytes.
std::string_view clipped(std::string_view text, size_t columns) {
  if (text.size() <= columns) return text;
  while (columns > 0 && (text[columns] & 0xC0) == 0x80) --columns;
  return text.substr(0, columns);
}

std::string bar(double share) {
  constexpr size_t width = 20;
  return fmt::format("[{:<{}}] {:3}%", std::string(static_cast<size_t>(share * width), '#'), width,
                     static_cast<int>(share * 100));
}

}  // namespace

Console::Console() : reporter_{sizeof reporter_, this}, has_terminal_(is_terminal(Stream::diagnostics)) {
  reporter_.on_warning = [](void* self, const char* message) {
    static_cast<Console*>(self)->note("warning: {}", message);
  };
  reporter_.on_progress = [](void* self, const char* what, uint64_t done, uint64_t total) {
    try {
      static_cast<Console*>(self)->progress(what, done, total);
      return 1;
    } catch (...) {
      return 0;
    }
  };
}

Console::~Console() { erase_bar(); }

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) write_diagnostics("\r\x1B[K");
}

void Console::output(std::string_view text) {
  if (text.empty()) return;
  erase_bar();
  write_output(text);
  line_open_ = !text.ends_with('\n');
}

void Console::end_line() {
  if (!std::exchange(line_open_, false)) return;
  if (is_terminal(Stream::output)) {
    write_output("\n");
  } else {
    write_diagnostics("\n");
  }
}

void Console::prompt(std::string_view text) {
  erase_bar();
  if (std::exchange(line_open_, false)) write_diagnostics("\n");
  write_diagnostics(text);
}

void Console::progress(std::string_view what, uint64_t done, uint64_t total) {
  check_interruption();
  const auto now = Clock::now();
  const auto interval = has_terminal_ ? 200ms : 5000ms;  // a log gets a line now and then
  if (what != task_ || done < task_done_) {
    task_ = what;
    task_done_at_start_ = done;
    task_start_ = now;
    next_draw_ = now + interval;
  }
  task_done_ = done;
  if (total > 0 && done >= total) {
    erase_bar();
    task_.clear();
    return;
  }
  if (now < next_draw_) return;
  next_draw_ = now + interval;

  std::string figures =
      total == 0 ? with_commas(done) : bar(static_cast<double>(done) / static_cast<double>(total));
  if (total > 0 && done > task_done_at_start_) {
    const double each = std::chrono::duration<double>(now - task_start_).count() /
                        static_cast<double>(done - task_done_at_start_);
    figures += fmt::format(", {:.0f} s left", each * static_cast<double>(total - done));
  }
  if (!has_terminal_) return note("{} {}", what, figures);
  // A line that wraps could not be drawn over.
  const auto columns = static_cast<size_t>(terminal_columns() - 1);
  const auto line =
      fmt::format("{} {}", clipped(what, columns - std::min(columns, figures.size() + 1)), figures);
  write_diagnostics(fmt::format("\r{}\x1B[K", clipped(line, columns)));
  bar_shown_ = true;
}

std::string parameter_count(double count) {
  return count < 1e9 ? fmt::format("{:.2f} M", count / 1e6) : fmt::format("{:.2f} B", count / 1e9);
}

}  // namespace quern::cli
