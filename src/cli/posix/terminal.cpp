#include "cli/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"
#include "cli/interruption.h"

namespace quern::cli {
namespace {

// Without SA_RESTART, so that a blocked call returns.
void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  // What nohup or a shell's background job ignores stays ignored.
  if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;
  action = {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

// Gives up after a moment, since a signal may come just before the wait, or to another thread.
bool becomes_ready(int descriptor, short event, int milliseconds = 100) {
  pollfd request{descriptor, event};
  return poll(&request, 1, milliseconds) > 0;
}

// Returns 0, or the reason as an errno.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR && errno != EAGAIN) return errno;
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
    if (!text.empty() && !becomes_ready(descriptor, POLLOUT) && interrupted()) return EINTR;
  }
  return 0;
}

[[noreturn]] void fail_with(int number, std::string_view action, std::string_view name) {
  if (number == EINTR) check_interruption();
  fail(Code::io, "cannot {} {}: {}", action, name, std::generic_category().message(number));
}

int number_to_read(const Descriptor& file) { return file.is_open() ? file.native() : STDIN_FILENO; }

}  // namespace

void leave_at_once(std::string_view message) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

std::vector<std::string> program_arguments(std::span<char*> of_main) {
  return {of_main.begin() + (of_main.empty() ? 0 : 1), of_main.end()};
}

void take_over_signals() {
  handle(SIGINT, [](int) { on_ctrl_c(); });
  for (const int signal : {SIGTERM, SIGHUP, SIGXCPU}) handle(signal, [](int) { on_request_to_terminate(); });
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN);
  handle(SIGBUS, [](int) { on_unreadable_mapping(); });
  // The next file to be opened would take a closed stream's number, and get its output. Writes to this fail.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// macOS has no such call, and its regular expressions do not recurse.
void widen_thread_stacks() {
#ifndef __APPLE__
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
#endif
}

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) != 0; }

int terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void write_output(std::string_view text) {
  if (const int number = write_all(STDOUT_FILENO, text)) fail_with(number, "write to", "standard output");
}

void write_diagnostics(std::string_view text) noexcept { write_all(STDERR_FILENO, text); }

InputFile::InputFile(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  if (path == "-") return;
  file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_.is_open()) fail_with(errno, "open", name_);
}

std::string InputFile::read_some() {
  const int descriptor = number_to_read(file_);
  std::string bytes(size_t{1} << 16, '\0');
  while (!at_end_) {
    check_interruption();
    if (!becomes_ready(descriptor, POLLIN)) continue;
    const ssize_t count = read(descriptor, bytes.data(), bytes.size());
    if (count > 0) return bytes.substr(0, static_cast<size_t>(count));
    at_end_ = count == 0;
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_with(errno, "read", name_);
  }
  return {};
}

bool InputFile::has_more_waiting() const {
  const int descriptor = number_to_read(file_);
  if (becomes_ready(descriptor, POLLIN, 20)) return true;
  // An unfinished line shows only while line editing is off.
  termios editing = {};
  if (tcgetattr(descriptor, &editing) != 0) return false;
  termios direct = editing;
  direct.c_lflag &= ~static_cast<tcflag_t>(ICANON);
  int count = 0;
  tcsetattr(descriptor, TCSANOW, &direct);
  ioctl(descriptor, FIONREAD, &count);
  tcsetattr(descriptor, TCSANOW, &editing);
  return count > 0;
}

}  // namespace quern::cli
