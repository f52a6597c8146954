#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace quern {

// Zeroed, page-aligned memory that becomes resident only when touched, in huge pages where the OS has them.
class PageBuffer {
 public:
  PageBuffer() = default;
  // `purpose` completes the error "out of memory: N bytes are needed for ...". These bytes and those that the
  // same job `holds` already must fit in the machine together.
  PageBuffer(int64_t bytes, std::string_view purpose, int64_t holds = 0);

  uint8_t* data() const { return mapping_.get(); }

 private:
  std::shared_ptr<uint8_t> mapping_;
};

}  // namespace quern
