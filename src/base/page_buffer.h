#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace quern {

// Zeroed, page-aligned memory that becomes resident only when touched, in huge pages where the OS has them.
class PageBuffer {
 public:
  PageBuffer() = default;
  // `purpose` completes the error "out of memory: N bytes are needed for ...".
  PageBuffer(int64_t bytes, std::string_view purpose);

  uint8_t* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  uint8_t* data_ = nullptr;
};

}  // namespace quern
