#include "audio/container.h"

#include <sndfile.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "audio/decoder.h"
#include "audio/ogg_pages.h"
#include "audio/trailer.h"
#include "base/byte_order.h"
#include "base/numbers.h"

namespace quern::audio {
namespace {

constexpr int most_chunks = 4096;
constexpr uint64_t largest_file = uint64_t{1} << 60;

// What programs write as a size when they cannot seek back: ffmpeg all ones; sox, espeak and arecord about 2
// GiB.
bool is_placeholder(uint64_t size) {
  return (size >= 0x7F000000 && size <= 0x80000024) || (size >= 0xFFFFFF00 && size <= 0xFFFFFFFF) ||
         size > largest_file;
}

void require_bytes(InputBytes& input, uint64_t offset, uint64_t size) {
  if (is_placeholder(size) || offset + size <= static_cast<uint64_t>(input.size())) return;
  fail_cut_short(input,
                 fmt::format("it has {} of {} bytes", with_commas(input.size()), with_commas(offset + size)));
}

void require_end(InputBytes& input, uint64_t offset, uint64_t size) {
  require_bytes(input, offset, size);
  if (size != 0 && !is_placeholder(size)) check_trailer(input, static_cast<int64_t>(offset + size));
}

// 0 for an encoding with blocks or state.
int raw_encoding(uint64_t tag, int sample_bytes) {
  struct Encoding {
    uint64_t tag;
    int sample_bytes, format;
  };
  constexpr Encoding encodings[] = {
      {1, 1, SF_FORMAT_PCM_U8}, {1, 2, SF_FORMAT_PCM_16}, {1, 3, SF_FORMAT_PCM_24}, {1, 4, SF_FORMAT_PCM_32},
      {3, 4, SF_FORMAT_FLOAT},  {3, 8, SF_FORMAT_DOUBLE}, {6, 1, SF_FORMAT_ALAW},   {7, 1, SF_FORMAT_ULAW}};
  for (const Encoding& encoding : encodings) {
    if (encoding.tag == tag && encoding.sample_bytes == sample_bytes) return encoding.format;
  }
  return 0;
}

RawSamples read_wav_format(const InputBytes& input, std::string_view chunk) {
  constexpr uint64_t extensible = 0xFFFE;
  const uint64_t tag = little_endian(chunk, little_endian(chunk, 0, 2) == extensible ? 24 : 0, 2);
  // Through libsndfile, libmpg123 would print its complaints.
  if (tag == 0x55)
    refuse(Code::unsupported, input, "is MP3 inside WAV, which quern cannot read", "convert it with");
  RawSamples raw{.channels = static_cast<int>(little_endian(chunk, 2, 2)),
                 .sample_rate = static_cast<int>(std::min<uint64_t>(little_endian(chunk, 4, 4), INT32_MAX)),
                 .frame_bytes = static_cast<int>(little_endian(chunk, 12, 2))};
  const auto sample_bytes = static_cast<int>((little_endian(chunk, 14, 2) + 7) / 8);
  if (raw.channels > 0 && raw.frame_bytes == raw.channels * sample_bytes)
    raw.encoding = raw_encoding(tag, sample_bytes);
  return raw;
}

std::optional<RawSamples> examine_wav(InputBytes& input, int64_t start, std::string_view head) {
  RawSamples raw;
  uint64_t whole_size = little_endian(head, 4, 4);
  std::optional<uint64_t> long_size;  // RF64's
  int64_t offset = start + 12;
  for (int chunks = 0; chunks < most_chunks; ++chunks) {
    const std::string chunk = input.read(offset, 8 + 40);
    if (chunk.size() < 8) fail_before_first_sample(input);
    const std::string_view body = std::string_view(chunk).substr(8);
    uint64_t size = little_endian(chunk, 4, 4);
    offset += 8;
    if (chunk.starts_with("fmt ")) raw = read_wav_format(input, body);
    if (chunk.starts_with("ds64")) {
      whole_size = little_endian(body, 0, 8);
      long_size = little_endian(body, 8, 8);
    }
    if (chunk.starts_with("data")) {
      size = long_size.value_or(size);
      // A recorder that was stopped rudely leaves the sizes that it began with.
      const bool unfinished =
          size == 0 && (std::cmp_less_equal(whole_size, offset - start) || is_placeholder(whole_size));
      if (raw.encoding == 0) {
        require_end(input, offset, size);
        return std::nullopt;
      }
      if (input.known_size()) require_bytes(input, offset, size);
      raw.offset = offset;
      if (unfinished || is_placeholder(size)) return raw;
      raw.bytes = static_cast<int64_t>(size);
      // Others update the sizes now and then, and a size starts again at 4 GiB.
      if (input.known_size() && has_unexplained_trailer(input, offset + *raw.bytes)) {
        input.warn(
            fmt::format("goes on after byte {}, where its header says that it ends; the rest is read as "
                        "sound too",
                        with_commas(offset + *raw.bytes)));
        raw.bytes.reset();
      }
      return raw;
    }
    offset += static_cast<int64_t>(size);
    // Chunks are padded to an even size, except by writers that forget it.
    if (size % 2 != 0 && big_endian(input.read(offset, 1), 0, 1) <= ' ') ++offset;
  }
  refuse(Code::bad_file, input, fmt::format("has no samples in its first {} chunks", most_chunks), "try");
}

// libsndfile stops after the first file's last frame.
void examine_flac(InputBytes& input, int64_t start) {
  constexpr int64_t step = 1 << 20;
  const int64_t end = input.size();
  for (int64_t offset = start + 1; offset < end; offset += step) {
    const std::string piece = input.read(offset, std::min(step + 16, end - offset));
    for (size_t found = piece.find("fLaC"); found != std::string::npos;
         found = piece.find("fLaC", found + 1)) {
      // The first block is always a STREAMINFO of 34 bytes.
      if ((big_endian(piece, found + 4, 4) & 0x7FFFFFFF) == 34) fail_joined(input);
    }
  }
}

void examine_caf(InputBytes& input, int64_t start) {
  int64_t offset = start + 8;
  for (int chunks = 0; chunks < most_chunks && offset < input.size(); ++chunks) {
    const std::string chunk = input.read(offset, 12);
    const uint64_t size = big_endian(chunk, 4, 8);
    if (size == UINT64_MAX) return;  // samples up to the end
    if (chunk.starts_with("caff") || is_placeholder(size)) return check_trailer(input, offset);
    require_bytes(input, offset + 12, size);
    offset += 12 + static_cast<int64_t>(size);
  }
}

void examine_sphere(InputBytes& input, int64_t start, std::string_view head) {
  const auto field = [&](std::string_view name) {
    const size_t found = head.find(name);
    uint32_t value = 0;
    if (found != std::string_view::npos)
      std::from_chars(head.data() + found + name.size(), head.data() + head.size(), value);
    return uint64_t{value};
  };
  if (head.find("embedded-") != std::string_view::npos) {
    refuse(Code::unsupported, input, "is compressed SPHERE, which quern cannot read", "convert it with");
  }
  require_end(input, start + std::max<uint64_t>(head.size(), field("NIST_1A\n   ")),
              field("sample_count -i ") * field("channel_count -i ") * field("sample_n_bytes -i "));
}

}  // namespace

std::optional<RawSamples> examine_container(InputBytes& input, int64_t start) {
  const std::string head = input.read(start, 1024);
  const std::string_view magic = std::string_view(head).substr(0, 4);
  if (magic == "RIFF" || magic == "RF64") return examine_wav(input, start, head);
  if (magic == "OggS") examine_ogg(input, start);
  if (magic == "fLaC") examine_flac(input, start);
  if (magic == "caff") examine_caf(input, start);
  if (magic == "NIST") examine_sphere(input, start, head);
  if (magic == "riff") require_end(input, start, little_endian(head, 16, 8));
  if (magic == ".snd") require_end(input, start + big_endian(head, 4, 4), big_endian(head, 8, 4));
  // Some writers count the first eight bytes too, and some leave out the last padding.
  if (const uint64_t size = big_endian(head, 4, 4); magic == "FORM" || magic == "RIFX") {
    require_bytes(input, start, size);
    if (size != 0 && !is_placeholder(size)) check_trailer(input, start + 8 + static_cast<int64_t>(size));
  }
  return std::nullopt;
}

}  // namespace quern::audio
