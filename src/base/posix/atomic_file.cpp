#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file.h"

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
  fail_on_file("write", given);
}

// Only root may give a file away. Rights that were another group's must not pass to ours. Some file systems
// have no permissions to set.
void keep_permissions(int descriptor, const struct stat& old) {
  const bool same_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                          fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(descriptor, old.st_mode & (same_group ? 0777 : 0707));
}

}  // namespace

AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  const Path target = behind_links(path_);
  if (const auto number = descriptor_named(target)) {
    descriptor_ = Descriptor(fcntl(*number, F_DUPFD_CLOEXEC, 0));
    if (!descriptor_.is_open()) fail_on_file("write", path_);
    return;
  }
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_on_file("create", path_);
  if (replaces && S_ISDIR(old.st_mode))
    fail(Code::io, "cannot write {}: it is a folder; name a file", to_utf8(path_));
  if (replaces && !S_ISREG(old.st_mode)) {
    if (access(path_.c_str(), W_OK) != 0) fail_on_file("write", path_);
    return;
  }
  path_ = target;
  name_temporary();
  descriptor_ =
      Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666));
  if (!descriptor_.is_open()) fail_on_file("create", path_);
  if (replaces) keep_permissions(descriptor_.native(), old);
}

void AtomicFile::open_stream() {
  descriptor_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  if (!descriptor_.is_open()) fail_on_file("write", path_);
}

}  // namespace quern
