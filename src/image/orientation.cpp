#include "image/orientation.h"

#include <algorithm>

#include "base/byte_order.h"

namespace quern {
namespace {

using namespace std::string_view_literals;

std::string_view part(std::string_view bytes, uint64_t at, uint64_t size) {
  return bytes.substr(std::min<uint64_t>(at, bytes.size()), size);
}

// A segment is 0xFF, perhaps repeated, a marker, and a length that counts itself.
std::string_view exif_of_jpeg(std::string_view file) {
  constexpr uint64_t start_of_scan = 0xDA;
  constexpr uint64_t application_1 = 0xE1;
  for (uint64_t at = 2; big_endian(file, at, 1) == 0xFF;) {
    const uint64_t marker = big_endian(file, at + 1, 1);
    if (marker == start_of_scan) break;
    const uint64_t length = big_endian(file, at + 2, 2);
    const std::string_view segment = part(file, at + 2, length);
    if (marker == application_1 && part(segment, 2, 6) == "Exif\0\0"sv) return segment.substr(8);
    at += marker == 0xFF ? 1 : 2 + length;
  }
  return {};
}

// A chunk is a length, a type, that many bytes and a checksum.
std::string_view exif_of_png(std::string_view file) {
  for (uint64_t at = 8; at < file.size(); at += 12 + big_endian(file, at, 4)) {
    if (part(file, at + 4, 4) == "eXIf") return part(file, at + 8, big_endian(file, at, 4));
  }
  return {};
}

// EXIF data is laid out as a TIFF file. Its first directory has entries of 12 bytes: tag, type, count and
// value.
uint64_t orientation_in(std::string_view exif) {
  constexpr uint64_t orientation_tag = 0x112;
  constexpr uint64_t long_type = 4;
  const auto read = [&](uint64_t at, size_t size) -> uint64_t {
    if (at + size > exif.size()) return 0;
    return (exif.starts_with("MM") ? big_endian : little_endian)(exif, at, size);
  };
  const uint64_t directory = read(4, 4);
  for (uint64_t index = 0; index < read(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * 12;
    if (read(entry, 2) == orientation_tag) return read(entry + 8, read(entry + 2, 2) == long_type ? 4 : 2);
  }
  return 1;
}

}  // namespace

Image upright(const Image& stored, std::string_view file) {
  const std::string_view exif = file.starts_with("\xFF\xD8")  ? exif_of_jpeg(file)
                                : file.starts_with("\x89PNG") ? exif_of_png(file)
                                                              : "";
  switch (orientation_in(exif)) {
    case 2: return stored.mirrored();
    case 3: return stored.mirrored().upside_down();
    case 4: return stored.upside_down();
    case 5: return stored.transposed();
    case 6: return stored.transposed().mirrored();
    case 7: return stored.transposed().mirrored().upside_down();
    case 8: return stored.transposed().upside_down();
    default: return stored;
  }
}

}  // namespace quern
