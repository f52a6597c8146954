#include "base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace quern {
namespace {

// While this lives, writing to a pipe with no reader fails, and does not end the process.
#ifdef F_SETNOSIGPIPE
struct NoPipeSignal {
  explicit NoPipeSignal(int descriptor) { fcntl(descriptor, F_SETNOSIGPIPE, 1); }
};
#else
class NoPipeSignal {
 public:
  explicit NoPipeSignal(int /*descriptor*/) {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  NoPipeSignal(const NoPipeSignal&) = delete;
  NoPipeSignal& operator=(const NoPipeSignal&) = delete;
  ~NoPipeSignal() {
    const int failure = errno;
    const timespec at_once = {};
    if (sigismember(&before_, SIGPIPE) == 0) sigtimedwait(&pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    errno = failure;
  }

 private:
  sigset_t pipe_ = {};
  sigset_t before_ = {};
};
#endif

}  // namespace

Failure last_failure() {
  const int number = errno;
  const Code code = number == ENOENT ? Code::not_found : number == ENOMEM ? Code::out_of_memory : Code::io;
  return {code, std::generic_category().message(number)};
}

Descriptor Descriptor::for_reading(const Path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor Descriptor::for_appending(const Path& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
}

Descriptor Descriptor::nameless_in(const Path& folder) {
  std::string path = folder / "quern-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file.is_open()) ::unlink(path.c_str());
  return file;
}

std::optional<Descriptor::Status> Descriptor::status() const {
  struct stat facts = {};
  if (!is_open() || fstat(native_, &facts) != 0) return std::nullopt;
  if (S_ISREG(facts.st_mode)) return Status{Kind::file, facts.st_size};
  return Status{S_ISDIR(facts.st_mode) ? Kind::folder : Kind::stream};
}

int64_t Descriptor::read_at(int64_t offset, std::span<char> bytes) const {
  while (true) {
    const ssize_t count = pread(native_, bytes.data(), bytes.size(), offset);
    if (count >= 0 || errno != EINTR) return count;
  }
}

std::optional<int64_t> Descriptor::read_within(int milliseconds, std::span<char> bytes) const {
  pollfd request{native_, POLLIN};
  if (poll(&request, 1, milliseconds) <= 0) return std::nullopt;
  const ssize_t count = ::read(native_, bytes.data(), bytes.size());
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return std::nullopt;
  return count;
}

bool Descriptor::write(std::string_view bytes) const {
  constexpr size_t most_at_once = 1 << 30;  // macOS refuses 2 GiB
  while (!bytes.empty()) {
    const ssize_t written = ::write(native_, bytes.data(), std::min(bytes.size(), most_at_once));
    if (written < 0 && errno == EAGAIN) {
      pollfd request{native_, POLLOUT};
      poll(&request, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      return false;
    }
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

bool Descriptor::write_to_stream(std::string_view bytes) const {
  const NoPipeSignal no_signal(native_);
  return write(bytes);
}

bool Descriptor::clear() const { return ftruncate(native_, 0) == 0; }

bool Descriptor::flush_to_disk() const { return fsync(native_) == 0; }

bool Descriptor::close() { return ::close(std::exchange(native_, -1)) == 0; }

Path real_path(const Path& path) { return canonical(path); }

bool replace_file(const Path& from, const Path& to) { return ::rename(from.c_str(), to.c_str()) == 0; }

std::optional<uint64_t> size_on_disk(const Path& path) {
  std::error_code error;
  const uint64_t size = file_size(path, error);
  if (error) return std::nullopt;
  return size;
}

}  // namespace quern
