#pragma once

#include <utility>

#include "base/file.h"

namespace quern {

// An advisory lock among threads and processes, of the kind that Python's filelock takes. It ends with the
// object, or with the process. The file is created if need be and is never removed.
class FileLock {
 public:
  explicit FileLock(Path path) : path_(std::move(path)) {}

  // Does not wait. False while another holds the lock.
  bool try_lock();

 private:
  Path path_;
  Descriptor held_;
};

}  // namespace quern
