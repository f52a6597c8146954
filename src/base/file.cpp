#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

// For a name such as /dev/fd/1. Opening that again would lose the descriptor's position.
std::optional<int> descriptor_named(const Path& path) {
  std::error_code ignored;
  if (!equivalent(path.parent_path(), "/dev/fd", ignored)) return std::nullopt;
  const std::string name = path.filename().string();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

// The last link may lead to a file that does not exist yet.
Path behind_links(const Path& given) {
  constexpr int most_links = 40;
  Path path = given;
  for (int links = 0; links < most_links; ++links) {
    std::error_code no_link;
    const Path target = read_symlink(path, no_link);
    if (no_link || descriptor_named(path)) return path;
    path = path.parent_path() / target;
  }
  errno = ELOOP;
  fail_with_errno("write", given);
}

// Only root may give a file away. Rights that were another group's must not pass to ours. Some file systems
// have no permissions to set.
void keep_permissions(int descriptor, const struct stat& old) {
  const bool same_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                          fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(descriptor, old.st_mode & (same_group ? 0777 : 0707));
}

int open_device(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) fail_with_errno("write", path);
  return descriptor;
}

// While this lives, writing to a pipe with no reader fails, and does not end the process.
class NoPipeSignal {
 public:
  NoPipeSignal() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  NoPipeSignal(const NoPipeSignal&) = delete;
  NoPipeSignal& operator=(const NoPipeSignal&) = delete;
  ~NoPipeSignal() {
    const timespec at_once = {};
    if (sigismember(&before_, SIGPIPE) == 0) sigtimedwait(&pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_ = {};
  sigset_t before_ = {};
};

}  // namespace

void fail_with_errno(std::string_view action, const Path& path) {
  const int number = errno;
  fail(number == ENOENT ? Code::not_found : Code::io, "cannot {} {}: {}", action, to_utf8(path),
       std::generic_category().message(number));
}

Path path_from_utf8(std::string_view text) { return std::u8string(text.begin(), text.end()); }

std::string to_utf8(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// With no temporary name, it writes directly.
AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  const Path target = behind_links(path_);
  if (const auto number = descriptor_named(target)) {
    descriptor_ = fcntl(*number, F_DUPFD_CLOEXEC, 0);
    if (descriptor_ < 0) fail_with_errno("write", path_);
    return;
  }
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_with_errno("create", path_);
  if (replaces && S_ISDIR(old.st_mode))
    fail(Code::io, "cannot write {}: it is a folder; name a file", to_utf8(path_));
  if (replaces && !S_ISREG(old.st_mode)) {
    // Opened by the first write, since a pipe's reader would take an unused opening for an empty file.
    if (access(path_.c_str(), W_OK) != 0) fail_with_errno("write", path_);
    return;
  }
  temporary_ = path_ = target;
  temporary_ += fmt::format(".{:08x}.tmp", std::random_device()());
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0) fail_with_errno("create", path_);
  if (replaces) keep_permissions(descriptor_, old);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const uint8_t> bytes) {
  std::optional<NoPipeSignal> no_signal;
  if (temporary_.empty()) no_signal.emplace();
  if (descriptor_ < 0) descriptor_ = open_device(path_);
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EAGAIN) {
      pollfd request{descriptor_, POLLOUT};
      poll(&request, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      fail_with_errno("write", path_);
    }
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  if (temporary_.empty()) {
    if (descriptor_ < 0) descriptor_ = open_device(path_);
    if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno("write", path_);
    return;
  }
  if (fsync(descriptor_) != 0 || ::close(std::exchange(descriptor_, -1)) != 0 ||
      ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno("write", path_);
  }
  temporary_.clear();
}

}  // namespace quern
