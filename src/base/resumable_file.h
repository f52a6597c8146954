#pragma once

#include <cstdint>
#include <string_view>

#include "base/file.h"

namespace quern {

// Like AtomicFile, but the unfinished file has a known name and stays, so that a later run can add to it.
// The caller keeps other writers out.
class ResumableFile {
 public:
  explicit ResumableFile(Path unfinished);
  ResumableFile(const ResumableFile&) = delete;
  ResumableFile& operator=(const ResumableFile&) = delete;
  ~ResumableFile();  // removes the file if it is empty

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  void commit(const Path& finished);

 private:
  Path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
};

}  // namespace quern
