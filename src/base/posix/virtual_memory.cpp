#include "base/virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

namespace quern {
namespace {

std::shared_ptr<uint8_t> map_pages(size_t size, int rights, int kind, int descriptor) {
  void* address = mmap(nullptr, size, rights, MAP_PRIVATE | kind, descriptor, 0);
  if (address == MAP_FAILED) return nullptr;
  return {static_cast<uint8_t*>(address), [size](uint8_t* start) { munmap(start, size); }};
}

}  // namespace

std::shared_ptr<const uint8_t> map_file(const Descriptor& file, size_t size) {
  return map_pages(size, PROT_READ, 0, file.native());
}

void release_pages(std::span<const uint8_t> part) {
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<uint8_t*>(part.data()) - before, before + part.size(), MADV_DONTNEED);
}

std::shared_ptr<uint8_t> map_zeros(size_t size) {
#ifdef __EMSCRIPTEN__
  constexpr size_t huge_page = 4096;  // all that is mapped is really taken
#else
  constexpr size_t huge_page = 2 << 20;
#endif
  auto mapping = map_pages(size + huge_page, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
  if (!mapping) return nullptr;
  uint8_t* start = mapping.get() + -reinterpret_cast<uintptr_t>(mapping.get()) % huge_page;
#if defined(MADV_HUGEPAGE) && !defined(__EMSCRIPTEN__)
  madvise(start, size, MADV_HUGEPAGE);
#endif
  return {std::move(mapping), start};
}

}  // namespace quern
