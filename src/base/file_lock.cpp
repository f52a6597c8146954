#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

bool still_has_name(int descriptor, const Path& path) {
  struct stat held = {};
  struct stat named = {};
  return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

}  // namespace

FileLock::FileLock(Path path) : path_(std::move(path)) {}

FileLock::~FileLock() { close(); }

bool FileLock::try_lock() {
  close();
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0 || flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    const int number = errno;
    close();
    if (number == EWOULDBLOCK || number == EINTR) return false;
    fail(Code::io, "cannot lock {}: {}", to_utf8(path_), std::generic_category().message(number));
  }
  // Some holders remove the file as they leave, and a lock on a removed file keeps nobody out.
  if (!still_has_name(descriptor_, path_)) close();
  return descriptor_ >= 0;
}

void FileLock::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

}  // namespace quern
