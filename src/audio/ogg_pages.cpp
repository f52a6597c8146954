#include "audio/ogg_pages.h"

#include <array>

#include "audio/decoder.h"
#include "audio/trailer.h"
#include "base/byte_order.h"
#include "base/numbers.h"

namespace quern::audio {
namespace {

constexpr auto checksum_steps = [] {
  std::array<uint32_t, 256> steps = {};
  for (uint32_t byte = 0; byte < steps.size(); ++byte) {
    uint32_t value = byte << 24;
    for (int bit = 0; bit < 8; ++bit) value = value << 1 ^ (value >> 31) * 0x04C11DB7;
    steps[byte] = value;
  }
  return steps;
}();

// RFC 3533 has the layout.
struct OggPage {
  static constexpr size_t header_bytes = 27;

  std::string bytes;

  bool begins_stream() const { return (little_endian(bytes, 5, 1) & 2) != 0; }
  bool ends_stream() const { return (little_endian(bytes, 5, 1) & 4) != 0; }
  bool has_samples() const { return static_cast<int64_t>(little_endian(bytes, 6, 8)) > 0; }
  uint64_t stream() const { return little_endian(bytes, 14, 4); }
  uint64_t number() const { return little_endian(bytes, 18, 4); }

  bool is_intact() const {
    constexpr size_t field = 22;  // which counts as zeros
    uint32_t sum = 0;
    for (size_t index = 0; index < bytes.size(); ++index) {
      const uint8_t byte = index >= field && index < field + 4 ? 0 : bytes[index];
      sum = sum << 8 ^ checksum_steps[sum >> 24 ^ byte];
    }
    return sum == little_endian(bytes, field, 4);
  }
};

[[noreturn]] void fail_damaged_page(const InputBytes& input, int64_t offset) {
  refuse(Code::bad_file, input, fmt::format("has a damaged or missing page at byte {}", with_commas(offset)),
         "copy it again, or save what it has with");
}

OggPage read_page(InputBytes& input, int64_t offset) {
  const std::string head = input.read(offset, OggPage::header_bytes + 255);
  if (head.size() >= 4 && !head.starts_with("OggS")) fail_damaged_page(input, offset);
  const size_t segments = little_endian(head, OggPage::header_bytes - 1, 1);
  size_t size = OggPage::header_bytes + segments;
  for (size_t segment = 0; segment < segments; ++segment)
    size += little_endian(head, OggPage::header_bytes + segment, 1);
  OggPage page = {input.read(offset, size)};
  if (page.bytes.size() < size) fail_cut_short(input, "it ends inside a page");
  if (!page.is_intact()) fail_damaged_page(input, offset);
  return page;
}

}  // namespace

void examine_ogg(InputBytes& input, int64_t start) {
  const int64_t end = input.size();
  OggPage last = read_page(input, start);
  bool sound_began = false;
  for (int64_t offset = start + std::ssize(last.bytes); offset < end; offset += std::ssize(last.bytes)) {
    if (last.ends_stream() && input.read(offset, 4) != "OggS") return check_trailer(input, offset);
    OggPage page = read_page(input, offset);
    if (last.ends_stream() || page.begins_stream() || page.stream() != last.stream()) {
      refuse(Code::unsupported, input, "holds several Ogg streams, and quern reads only one",
             "convert it with");
    }
    // A recording of a broadcast has the stream's first pages, and then those since it tuned in.
    if (sound_began && page.number() != last.number() + 1) fail_damaged_page(input, offset);
    sound_began = sound_began || page.has_samples();
    last = std::move(page);
  }
  if (!last.ends_stream())
    input.warn("has no mark at its end, so it may be cut short; it is read up to there");
}

}  // namespace quern::audio
