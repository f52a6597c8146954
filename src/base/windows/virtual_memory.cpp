#include "base/virtual_memory.h"

#include "base/windows/win32.h"

namespace quern {

std::shared_ptr<const uint8_t> map_file(const Descriptor& file, size_t size) {
  HANDLE section = CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) return nullptr;
  const Descriptor owner(HandleToLong(section));
  const void* address = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  if (address == nullptr) return nullptr;
  return {static_cast<const uint8_t*>(address), UnmapViewOfFile};
}

// That is what unlocking does to pages that were never locked.
void release_pages(std::span<const uint8_t> part) {
  VirtualUnlock(const_cast<uint8_t*>(part.data()), part.size());
}

// Large pages need a privilege that users lack, and are resident from the start.
std::shared_ptr<uint8_t> map_zeros(size_t size) {
  void* address = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (address == nullptr) return nullptr;
  return {static_cast<uint8_t*>(address), [](uint8_t* start) { VirtualFree(start, 0, MEM_RELEASE); }};
}

}  // namespace quern
