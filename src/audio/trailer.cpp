#include "audio/trailer.h"

#include <algorithm>

#include "audio/decoder.h"
#include "audio/identify.h"
#include "base/byte_order.h"
#include "base/numbers.h"

namespace quern::audio {

bool has_unexplained_trailer(InputBytes& input, int64_t offset) {
  constexpr size_t examined = 1 << 20;
  constexpr size_t less_than_a_word = 512;
  constexpr uint64_t largest_chunk = 1 << 26;
  const std::string bytes =
      input.read(offset, std::clamp<int64_t>(input.known_size().value_or(INT64_MAX) - offset, 0, examined));
  std::string_view rest = bytes;
  while (true) {
    const size_t padding = rest.find_first_not_of('\0');
    if (padding == std::string_view::npos) return bytes.size() == examined;
    rest.remove_prefix(padding);
    if (starts_recording(rest)) fail_joined(input);
    if (rest.size() < less_than_a_word || rest.starts_with("ID3") || rest.starts_with("APETAGEX"))
      return false;
    const uint64_t size = 8 + little_endian(rest, 4, 4);
    const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
    if (!std::ranges::all_of(rest.substr(0, 4), is_printable) || size > largest_chunk) return true;
    if (size >= rest.size()) return false;
    rest.remove_prefix(size);
  }
}

void check_trailer(InputBytes& input, int64_t offset) {
  if (!has_unexplained_trailer(input, offset)) return;
  input.warn(
      fmt::format("goes on after byte {}, where its header says that it ends, and the rest is not read: if "
                  "that is sound, the header is out of date{}",
                  with_commas(offset), input.known_size() ? "" : "; give it as a file, not a pipe"));
}

}  // namespace quern::audio
