// Unsigned numbers of up to eight bytes in a file's headers. Bytes past the end count as zeros.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace quern {

constexpr uint64_t byte_or_zero(std::string_view bytes, uint64_t offset) {
  return offset < bytes.size() ? static_cast<uint8_t>(bytes[offset]) : 0;
}

constexpr uint64_t little_endian(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  while (size-- > 0) value = value << 8 | byte_or_zero(bytes, offset + size);
  return value;
}

constexpr uint64_t big_endian(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  for (size_t index = 0; index < size; ++index) value = value << 8 | byte_or_zero(bytes, offset + index);
  return value;
}

}  // namespace quern
