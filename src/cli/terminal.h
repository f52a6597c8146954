// The program's OS-specific code, but for the server's: signals, standard streams and any kind of file.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace quern::cli {

// In UTF-8, and without the program's name.
std::vector<std::string> program_arguments(std::span<char*> of_main);

// From here on, a signal that would have killed the program is an interruption or a failed call. A
// second Ctrl-C, while the first is not yet dismissed, ends the program at once with status 1.
void take_over_signals();

// Later threads get stacks of 16 MiB, whatever `ulimit -s` says.
void widen_thread_stacks();
bool interrupted();
// Fails with Code::cancelled if interrupted.
void check_interruption();
// Forgets a Ctrl-C, and says whether it could: a request to terminate stays.
bool dismiss_interruption();

enum class Stream : int { input = 0, output = 1, diagnostics = 2 };

bool is_terminal(Stream stream);
int terminal_columns();

// Unbuffered. A failure of standard output throws; one of standard error has nobody to tell.
void write_output(std::string_view text);
void write_diagnostics(std::string_view text) noexcept;

// The most that a terminal hands over as one line. It drops the rest.
inline constexpr size_t longest_terminal_line = 4095;

#ifdef _WIN32
inline constexpr std::string_view end_of_input_keys = "Ctrl-Z Enter";
#else
inline constexpr std::string_view end_of_input_keys = "Ctrl-D";
#endif

// A file, pipe or terminal. The path "-" is standard input.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  const std::string& name() const { return name_; }
  // Waits for some bytes: from a terminal, one line. Empty at the end. An interruption ends the wait.
  std::string read_some();
  // Whether a terminal already holds more, if only part of a line, as after pasting.
  bool has_more_waiting() const;

 private:
  std::string name_;
  Descriptor file_;      // not open for standard input
  bool at_end_ = false;  // a terminal says so only once
};

}  // namespace quern::cli
