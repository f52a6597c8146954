#include "base/page_buffer.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "base/virtual_memory.h"

namespace quern {

PageBuffer::PageBuffer(int64_t bytes, std::string_view purpose, int64_t holds) {
  if (bytes == 0) return;
  // The OS would grant more than there is, and kill the process when it came to use it.
  if (const int64_t left = std::max<int64_t>(memory_limit() - holds, 0); bytes > left) {
    fail(Code::out_of_memory, "out of memory: {} bytes are needed and {} are left, for {}",
         with_commas(bytes), with_commas(left), purpose);
  }
  mapping_ = map_zeros(static_cast<size_t>(bytes));
  if (!mapping_)
    fail(Code::out_of_memory, "out of memory: {} bytes are needed for {}", with_commas(bytes), purpose);
}

}  // namespace quern
