#include "base/page_buffer.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"

namespace quern {

PageBuffer::PageBuffer(int64_t bytes, std::string_view purpose, int64_t holds) {
  if (bytes == 0) return;
  // The OS would grant more than there is, and kill the process when it came to use it.
  if (const int64_t left = std::max<int64_t>(memory_limit() - holds, 0); bytes > left) {
    fail(Code::out_of_memory, "out of memory: {} bytes are needed and {} are left, for {}",
         with_commas(bytes), with_commas(left), purpose);
  }
#ifdef __EMSCRIPTEN__
  constexpr int64_t huge_page = 4096;  // all that is mapped is really taken
#else
  constexpr int64_t huge_page = 2 << 20;
#endif
  const auto size = static_cast<size_t>(bytes + huge_page);
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    fail(Code::out_of_memory, "out of memory: {} bytes are needed for {}", with_commas(bytes), purpose);
  }
  mapping_.reset(address, [size](void* start) { munmap(start, size); });
  data_ = static_cast<uint8_t*>(address) + -reinterpret_cast<uintptr_t>(address) % huge_page;
#if defined(MADV_HUGEPAGE) && !defined(__EMSCRIPTEN__)
  madvise(data_, static_cast<size_t>(bytes), MADV_HUGEPAGE);
#endif
}

}  // namespace quern
