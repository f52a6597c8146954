// The optional files of a model's folder.
#pragma once

#include "base/file.h"

namespace quern {

// True of a broken link too, as the hub's cache can hold, so that opening it reports the fault.
inline bool is_present(const Path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

}  // namespace quern
