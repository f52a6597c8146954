#include "base/input_bytes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/environment.h"

namespace quern {
namespace {

[[noreturn]] void fail_on_input(std::string_view action, std::string_view name,
                                std::string_view advice = "") {
  const int number = errno;
  fail(number == ENOENT ? Code::not_found : Code::io, "cannot {} {}: {}{}", action, name,
       std::generic_category().message(number), advice);
}

}  // namespace

InputBytes::Descriptor::~Descriptor() {
  if (value >= 0) ::close(value);
}

InputBytes::InputBytes(InputSource source, Reporter reporter)
    : source_(std::move(source)), reporter_(std::move(reporter)) {
  if (source_.path) {
    if (source_.name.empty()) source_.name = *source_.path;
    // Without O_NONBLOCK, nothing could cancel the wait for a named pipe's writer.
    descriptor_.value = ::open(source_.path->c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status = {};
    if (descriptor_.value < 0 || fstat(descriptor_.value, &status) != 0) fail_on_input("open", name());
    if (S_ISDIR(status.st_mode)) fail(Code::io, "cannot read {}: it is a folder; name a file", name());
    if (S_ISREG(status.st_mode)) size_ = status.st_size;
  } else if (!source_.read) {
    size_ = std::ssize(source_.bytes);
  }
  if (size_) return;
  held_.resize(held_bytes);
  held_.resize(read_pipe(held_));
}

size_t InputBytes::read(int64_t offset, std::span<char> bytes) {
  if (!size_ && !only_forwards_ && !pipe_ended_ && offset > held_bytes - std::ssize(bytes)) copy_pipe();
  if (size_) return read_file(offset, bytes);
  const size_t count = offset < std::ssize(held_) ? held_.copy(bytes.data(), bytes.size(), offset) : 0;
  if (count == bytes.size() || pipe_ended_) return count;
  if (offset + static_cast<int64_t>(count) != piped_)
    fail(Code::internal, "{} was read out of order", name());
  return count + read_pipe(bytes.subspan(count));
}

std::string InputBytes::read(int64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(read(offset, bytes));
  return bytes;
}

int64_t InputBytes::size() {
  if (!size_ && !pipe_ended_) copy_pipe();
  return size_.value_or(piped_);
}

size_t InputBytes::read_file(int64_t offset, std::span<char> bytes) const {
  if (descriptor_.value < 0)
    return offset < size_ ? source_.bytes.copy(bytes.data(), bytes.size(), offset) : 0;
  size_t done = 0;
  while (done < bytes.size() && offset < size_) {
    const ssize_t count = pread(descriptor_.value, &bytes[done], bytes.size() - done, offset);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_on_input("read", name());
    done += std::max<ssize_t>(count, 0);
    offset += std::max<ssize_t>(count, 0);
  }
  return done;
}

size_t InputBytes::read_some(std::span<char> bytes) {
  if (!source_.path) return source_.read(bytes);
  while (true) {
    pollfd request{descriptor_.value, POLLIN};
    if (poll(&request, 1, 100) <= 0) {
      reporter_.progress("reading " + name(), piped_, 0);
      continue;
    }
    const ssize_t count = ::read(descriptor_.value, bytes.data(), bytes.size());
    if (count >= 0) return count;
    if (errno != EINTR && errno != EAGAIN) fail_on_input("read", name());
  }
}

size_t InputBytes::read_pipe(std::span<char> bytes) {
  size_t done = 0;
  while (done < bytes.size() && !pipe_ended_) {
    const size_t count = read_some(bytes.subspan(done));
    pipe_ended_ = count == 0;
    done += count;
    piped_ += static_cast<int64_t>(count);
  }
  return done;
}

void InputBytes::copy_pipe() {
  const std::string folder = environment_variable("TMPDIR").value_or("/tmp");
  const auto refuse = [&] {
    fail_on_input(fmt::format("copy {} into", name()), folder, "; set TMPDIR to a folder with room");
  };
  std::string path = folder + "/quern-XXXXXX";
  Descriptor copy;
  copy.value = mkostemp(path.data(), O_CLOEXEC);
  if (copy.value < 0) refuse();
  ::unlink(path.c_str());
  for (std::string piece = std::move(held_); !piece.empty(); piece.resize(read_pipe(piece))) {
    for (std::string_view rest = piece; !rest.empty();) {
      const ssize_t written = ::write(copy.value, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) refuse();
      rest.remove_prefix(std::max<ssize_t>(written, 0));
    }
    reporter_.progress("reading " + name(), piped_, 0);
  }
  std::swap(descriptor_.value, copy.value);
  size_ = piped_;
}

}  // namespace quern
