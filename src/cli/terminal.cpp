#include "cli/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>

#include "base/error.h"

namespace quern::cli {
namespace {

std::atomic<bool> got_ctrl_c = false;
std::atomic<bool> must_terminate = false;
std::atomic<std::chrono::steady_clock::time_point> ctrl_c_time;

// No destructor runs, so a file being written stays under its temporary name.
[[noreturn]] void leave_at_once(std::string_view message) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

void on_ctrl_c(int) {
  // Programs such as timeout pass one signal on twice, sooner than a finger could.
  constexpr std::chrono::milliseconds echo(50);
  const auto now = std::chrono::steady_clock::now();
  if (got_ctrl_c && now - ctrl_c_time.load() > echo)
    leave_at_once("\nerror: cancelled at once by a second Ctrl-C\n");
  if (got_ctrl_c) return;
  ctrl_c_time = now;
  got_ctrl_c = true;
}

void on_request(int) { must_terminate = true; }

void on_bus_error(int) {
  leave_at_once(
      "\nerror: a model's file was cut short or became unreadable while in use: run the command again\n");
}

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

}  // namespace

void take_over_signals() {
  handle(SIGINT, on_ctrl_c);
  for (const int signal : {SIGTERM, SIGHUP, SIGXCPU}) handle(signal, on_request);
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN);
  handle(SIGBUS, on_bus_error);
  // The next file to be opened would take a closed stream's number, and get its output. Writes to this fail.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void widen_thread_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

bool interrupted() { return got_ctrl_c || must_terminate; }

void check_interruption() {
  if (interrupted()) fail(Code::cancelled, "cancelled");
}

bool dismiss_interruption() {
  got_ctrl_c = false;
  return !must_terminate;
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

InputFile::InputFile(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      descriptor_(path == "-" ? STDIN_FILENO : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_with(errno, "open", name_);
}

InputFile::~InputFile() {
  if (descriptor_ != STDIN_FILENO) close(descriptor_);
}

std::string InputFile::read_some() {
  std::string bytes(size_t{1} << 16, '\0');
  while (!at_end_) {
    check_interruption();
    if (!becomes_ready(descriptor_, POLLIN)) continue;
    const ssize_t count = read(descriptor_, bytes.data(), bytes.size());
    if (count > 0) return bytes.substr(0, static_cast<size_t>(count));
    at_end_ = count == 0;
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_with(errno, "read", name_);
  }
  return {};
}

bool InputFile::has_more_waiting() const {
  if (becomes_ready(descriptor_, POLLIN, 20)) return true;
  // An unfinished line shows only while line editing is off.
  termios editing = {};
  if (tcgetattr(descriptor_, &editing) != 0) return false;
  termios direct = editing;
  direct.c_lflag &= ~static_cast<tcflag_t>(ICANON);
  int count = 0;
  tcsetattr(descriptor_, TCSANOW, &direct);
  ioctl(descriptor_, FIONREAD, &count);
  tcsetattr(descriptor_, TCSANOW, &editing);
  return count > 0;
}

}  // namespace quern::cli
