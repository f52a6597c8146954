#include "base/input_bytes.h"

#include <utility>

#include "base/environment.h"
#include "base/file.h"

namespace quern {
namespace {

[[noreturn]] void fail_on_input(std::string_view action, std::string_view name,
                                std::string_view advice = "") {
  const Failure failure = last_failure();
  fail(failure.code, "cannot {} {}: {}{}", action, name, failure.reason, advice);
}

}  // namespace

InputBytes::InputBytes(InputSource source, Reporter reporter)
    : source_(std::move(source)), reporter_(std::move(reporter)) {
  if (source_.path) {
    if (source_.name.empty()) source_.name = *source_.path;
    descriptor_ = Descriptor::for_reading(path_from_utf8(*source_.path));
    const auto status = descriptor_.status();
    if (!status) fail_on_input("open", name());
    if (status->kind == Descriptor::Kind::folder)
      fail(Code::io, "cannot read {}: it is a folder; name a file", name());
    if (status->kind == Descriptor::Kind::file) size_ = status->size;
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
  if (!descriptor_.is_open())
    return offset < size_ ? source_.bytes.copy(bytes.data(), bytes.size(), offset) : 0;
  size_t done = 0;
  while (done < bytes.size() && offset < size_) {
    const int64_t count = descriptor_.read_at(offset, bytes.subspan(done));
    if (count == 0) break;
    if (count < 0) fail_on_input("read", name());
    done += count;
    offset += count;
  }
  return done;
}

size_t InputBytes::read_some(std::span<char> bytes) {
  if (!source_.path) return source_.read(bytes);
  while (true) {
    if (const auto count = descriptor_.read_within(100, bytes)) {
      if (*count < 0) fail_on_input("read", name());
      return *count;
    }
    reporter_.progress("reading " + name(), piped_, 0);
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
  const TemporaryFolder folder = temporary_folder();
  const std::string action = fmt::format("copy {} into", name());
  const std::string advice = fmt::format("; set {} to a folder with room", folder.variable);
  Descriptor copy = Descriptor::nameless_in(path_from_utf8(folder.path));
  if (!copy.is_open()) fail_on_input(action, folder.path, advice);
  for (std::string piece = std::move(held_); !piece.empty(); piece.resize(read_pipe(piece))) {
    if (!copy.write(piece)) fail_on_input(action, folder.path, advice);
    reporter_.progress("reading " + name(), piped_, 0);
  }
  descriptor_ = std::move(copy);
  size_ = piped_;
}

}  // namespace quern
