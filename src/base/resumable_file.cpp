#include "base/resumable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

[[noreturn]] void fail_to_write(const Path& path) {
  const int number = errno;
  fail(Code::io, "cannot write {}: {}", to_utf8(path), std::generic_category().message(number));
}

}  // namespace

ResumableFile::ResumableFile(Path unfinished) : path_(std::move(unfinished)) {
  if (exists(path_)) size_ = file_size(path_);
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) fail_to_write(path_);
}

ResumableFile::~ResumableFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  if (size_ == 0) ::unlink(path_.c_str());
}

void ResumableFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write(path_);
    if (written <= 0) continue;
    bytes.remove_prefix(static_cast<size_t>(written));
    size_ += static_cast<uint64_t>(written);
  }
}

void ResumableFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_to_write(path_);
  size_ = 0;
}

void ResumableFile::commit(const Path& finished) {
  if (fsync(descriptor_) != 0 || ::close(std::exchange(descriptor_, -1)) != 0 ||
      ::rename(path_.c_str(), finished.c_str()) != 0) {
    fail_to_write(finished);
  }
}

}  // namespace quern
