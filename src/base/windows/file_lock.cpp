#include "base/file_lock.h"

#include "base/error.h"
#include "base/windows/win32.h"

namespace quern {

// Python's filelock locks the first byte, and tries to remove the file as it leaves, which this opening
// forbids.
bool FileLock::try_lock() {
  held_ = Descriptor();
  Descriptor file(HandleToLong(CreateFileW(path_.c_str(), GENERIC_READ | GENERIC_WRITE,
                                           FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_ALWAYS,
                                           FILE_FLAG_OPEN_REPARSE_POINT, nullptr)));
  if (file.is_open() && LockFile(handle_of(file), 0, 0, 1, 0) != 0) {
    held_ = std::move(file);
    return true;
  }
  const DWORD number = GetLastError();
  if (number == ERROR_LOCK_VIOLATION || number == ERROR_SHARING_VIOLATION || number == ERROR_DELETE_PENDING)
    return false;
  fail(Code::io, "cannot lock {}: {}", to_utf8(path_), system_message(number));
}

}  // namespace quern
