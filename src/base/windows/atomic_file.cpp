#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/windows/win32.h"

namespace quern {
namespace {

// Such as NUL, CON or \\.\pipe\NAME.
bool names_device(const Path& path) { return full_path(path).native().starts_with(LR"(\\.\)"); }

// Empty for a new file, and on a disk that keeps none.
std::vector<char> permissions_of(const Path& path) {
  DWORD size = 0;
  GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<char> bytes(size);
  if (GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, bytes.data(), size, &size) == 0) return {};
  return bytes;
}

}  // namespace

AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  if (names_device(path_)) return;
  if (std::error_code ignored; is_directory(path_, ignored))
    fail(Code::io, "cannot write {}: it is a folder; name a file", to_utf8(path_));
  path_ = final_path(path_);
  name_temporary();
  std::vector<char> permissions = permissions_of(path_);
  SECURITY_ATTRIBUTES security = {sizeof security, permissions.empty() ? nullptr : permissions.data()};
  descriptor_ = open_shared(temporary_, GENERIC_WRITE, CREATE_NEW, 0, &security);
  if (!descriptor_.is_open()) fail_on_file("create", path_);
}

void AtomicFile::open_stream() {
  descriptor_ = open_shared(path_, GENERIC_WRITE, OPEN_EXISTING);
  if (!descriptor_.is_open()) fail_on_file("write", path_);
}

}  // namespace quern
