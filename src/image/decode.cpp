#include "image/decode.h"

#include <stb_image.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/byte_order.h"
#include "base/error.h"
#include "base/numbers.h"
#include "image/jpeg.h"
#include "image/orientation.h"

namespace quern {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view format;
  size_t offset;
  std::string_view bytes;
  bool readable = false;
};

constexpr auto signatures = std::to_array<Signature>({
    {"JPEG", 0, "\xFF\xD8\xFF", true},
    {"PNG", 0, "\x89PNG", true},
    {"GIF", 0, "GIF8", true},
    {"BMP", 0, "BM", true},
    {"WebP", 8, "WEBP"},
    {"AVIF", 4, "ftypavi"},
    {"HEIC", 4, "ftyphe"},
    {"HEIF", 4, "ftypmif1"},
    {"HEIF", 4, "ftypmsf1"},
    {"TIFF", 0, "II*\0"sv},
    {"TIFF", 0, "MM\0*"sv},
    {"TIFF", 0, "II+\0"sv},
    {"JPEG XL", 0, "\xFF\x0A"},
    {"JPEG XL", 4, "JXL "},
    {"JPEG 2000", 4, "jP  "},
    {"Photoshop", 0, "8BPS"},
    {"PGM", 0, "P5\n"},
    {"PPM", 0, "P6\n"},
    {"PDF", 0, "%PDF"},
});

std::string conversion_line(const std::string& name) {
  const bool plain =
      !name.starts_with('-') && name.find_first_of(" \t\n'\"\\$`&;|<>()*?[]{}#~!") == std::string::npos;
  return fmt::format("`magick {} converted.png`", plain ? name : "FILE");
}

std::string_view format_of(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) fail(Code::bad_file, "{} is empty: give a JPEG, PNG, BMP or GIF image", name);
  const auto found = std::ranges::find_if(signatures, [&](const Signature& signature) {
    return bytes.substr(std::min(signature.offset, bytes.size())).starts_with(signature.bytes);
  });
  if (found == signatures.end()) {
    fail(Code::bad_file, "{} is no image that quern knows: give a JPEG, PNG, BMP or GIF image", name);
  }
  if (!found->readable) {
    fail(Code::unsupported, "{} is in the {} format, which quern cannot read: convert it with {}", name,
         found->format, conversion_line(name));
  }
  return found->format;
}

// stb_image reads zeros past the end of a file and carries on, so its input goes through this, which notices.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool overran() const { return overran_; }

  static stbi_io_callbacks callbacks() {
    return {[](void* self, char* target, int size) { return static_cast<Reader*>(self)->read(target, size); },
            [](void* self, int size) { static_cast<Reader*>(self)->skip(size); },
            [](void* self) { return static_cast<int>(static_cast<Reader*>(self)->is_at_end()); }};
  }

 private:
  // The first read shows where stb's own buffer is. Filling that asks for more than it needs; other reads do
  // not.
  int read(char* target, int size) {
    if (buffer_ == nullptr) buffer_ = target;
    const auto count = static_cast<int>(rest_.copy(target, size));
    overran_ |= target == buffer_ ? count == 0 : count < size;
    rest_.remove_prefix(count);
    return count;
  }
  void skip(int size) { rest_.remove_prefix(std::min(static_cast<size_t>(size), rest_.size())); }
  bool is_at_end() const { return rest_.empty(); }

  std::string_view rest_;
  const char* buffer_ = nullptr;
  bool overran_ = false;
};

[[noreturn]] void fail_cut_short(std::string_view format, size_t size, const std::string& name) {
  fail(Code::bad_file,
       "{} ends after {} bytes, before its {} image does: it is cut short, copy or download it again", name,
       with_commas(size), format);
}

// stb_image finds no size in a file that is too large for it, and a PNG's is at a fixed place.
void check_claimed_size(std::string_view format, std::string_view bytes, const std::string& name) {
  if (format == "PNG" && bytes.size() >= 24 && bytes.substr(12, 4) == "IHDR") {
    return check_image_size(static_cast<int64_t>(big_endian(bytes, 16, 4)),
                            static_cast<int64_t>(big_endian(bytes, 20, 4)), name);
  }
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()),
                            &width, &height, nullptr) != 0) {
    check_image_size(width, std::abs(int64_t{height}),
                     name);  // a BMP's is negative if its top row comes first
  }
}

DecodedImage decode_with_stb(std::string_view format, std::string_view bytes, const std::string& name) {
  check_claimed_size(format, bytes, name);
  Reader reader(bytes);
  const stbi_io_callbacks callbacks = Reader::callbacks();
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::shared_ptr<uint8_t> pixels(
      stbi_load_from_callbacks(&callbacks, &reader, &width, &height, &stored_channels, 3), stbi_image_free);
  if (reader.overran()) return {.cut_short = true};
  if (pixels == nullptr) {
    const char* reason = stbi_failure_reason();
    if (reason != nullptr && reason == "outofmem"sv) throw std::bad_alloc();
    return {};
  }
  check_image_size(width, height, name);
  return {{pixels.get(), width, height, 3, int64_t{width} * 3, pixels}};
}

}  // namespace

void check_image_size(int64_t width, int64_t height, const std::string& name) {
  if (width < 1 || height < 1)
    fail(Code::bad_file, "{} is {} x {}: give an image with pixels", name, width, height);
  if (std::max(width, height) > longest_image_side || width * height > most_image_pixels) {
    fail(Code::unsupported, "{} is {} x {}, and the limits are {} pixels and {} a side: scale it down", name,
         width, height, with_commas(most_image_pixels), with_commas(longest_image_side));
  }
}

Image decode_image(std::string_view bytes, const std::string& name) {
  const std::string_view format = format_of(bytes, name);
  if (bytes.size() > most_image_bytes) {
    fail(Code::unsupported, "{} is longer than the limit of {} bytes: scale it down", name,
         with_commas(most_image_bytes));
  }
  const DecodedImage decoded =
      format == "JPEG" ? decode_jpeg(bytes, name) : decode_with_stb(format, bytes, name);
  if (decoded.cut_short) fail_cut_short(format, bytes.size(), name);
  if (decoded.image.origin == nullptr) {
    fail(Code::bad_file,
         "{} is damaged, or a kind of {} that quern cannot read: if other programs show it, convert it with "
         "{}",
         name, format, conversion_line(name));
  }
  return upright(decoded.image, bytes);
}

}  // namespace quern
