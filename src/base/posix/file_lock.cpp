#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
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

bool FileLock::try_lock() {
  held_ = Descriptor();
  Descriptor file(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file.is_open() || flock(file.native(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK || errno == EINTR) return false;
    const Failure failure = last_failure();
    fail(Code::io, "cannot lock {}: {}", to_utf8(path_), failure.reason);
  }
  // Some holders remove the file as they leave, and a lock on a removed file keeps nobody out.
  if (still_has_name(file.native(), path_)) held_ = std::move(file);
  return held_.is_open();
}

}  // namespace quern
