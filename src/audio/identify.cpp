#include "audio/identify.h"

#include <algorithm>
#include <array>

#include "audio/decoder.h"
#include "base/byte_order.h"

namespace quern::audio {
namespace {

using namespace std::string_view_literals;

enum class Verdict : uint8_t { readable, convertible, not_audio };

struct Signature {
  std::string_view pattern;  // ? is any byte
  Verdict verdict;
  std::string_view name;
};

using enum Verdict;

// The first match counts.
constexpr auto signatures = std::to_array<Signature>({
    {"RIFF????WAVE", readable},
    {"RIFX????WAVE", readable},
    {"RF64????WAVE", readable},
    {"riff\x2E\x91\xCF\x11", readable},
    {"FORM????AIF", readable},
    {"fLaC", readable},
    {"OggS????????????????????????\x7F\x46LAC", convertible, "FLAC in Ogg"},
    {"OggS????????????????????????Speex", convertible, "Speex"},
    {"OggS????????????????????????\x80theora", convertible, "Ogg video"},
    {"OggS", readable},
    {"caff", readable},
    {".snd", readable},
    {"NIST_1A", readable},
    {"????ftyp", convertible, "MP4, M4A or QuickTime"},
    {"????moov", convertible, "QuickTime"},
    {"\x1A\x45\xDF\xA3", convertible, "WebM or Matroska"},
    {"\x30\x26\xB2\x75", convertible, "WMA or WMV"},
    {"#!AMR", convertible, "AMR"},
    {"\xFF\xF1", convertible, "AAC"},
    {"\xFF\xF9", convertible, "AAC"},
    {"\xFF\xF0", convertible, "AAC"},
    {"\xFF\xF8", convertible, "AAC"},
    {"ADIF", convertible, "AAC"},
    {"\x0B\x77", convertible, "AC-3"},
    {"RIFF????AVI ", convertible, "AVI"},
    {"FLV\x01", convertible, "Flash video"},
    {"\0\0\x01\xBA"sv, convertible, "an MPEG program stream"},
    {"wvpk", convertible, "WavPack"},
    {"MAC ", convertible, "Monkey's Audio"},
    {".RMF", convertible, "RealMedia"},
    {"\x89PNG", not_audio, "a PNG image"},
    {"\xFF\xD8\xFF", not_audio, "a JPEG image"},
    {"%PDF", not_audio, "a PDF document"},
    {"PK\x03\x04", not_audio, "a ZIP archive"},
    {"\x1F\x8B", not_audio, "a gzip archive"},
    {"GGUF", not_audio, "a model"},
    {"MThd", not_audio, "a MIDI score"},
    {"version https://git-lfs", not_audio, "a Git LFS pointer"},
    {"<!DOCTYPE", not_audio, "a web page"},
    {"<!doctype", not_audio, "a web page"},
    {"<html", not_audio, "a web page"},
});

bool matches(std::string_view head, std::string_view pattern) {
  return std::ranges::equal(pattern, head.substr(0, pattern.size()),
                            [](char wanted, char found) { return wanted == '?' || wanted == found; });
}

// Packets of 188 bytes, which may hold MPEG audio's frames.
bool is_transport_stream(std::string_view head) {
  for (size_t offset = 0; offset < size_t{5} * 188; offset += 188) {
    if (big_endian(head, offset, 1) != 0x47) return false;
  }
  return true;
}

// Of a frame of MPEG audio's layer II or III; 0 if these four bytes cannot start one.
size_t frame_bytes(uint64_t header) {
  using Kilobits = std::array<size_t, 16>;
  constexpr Kilobits layer_2 = {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384};
  constexpr Kilobits layer_3 = {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320};
  constexpr Kilobits low_rates = {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160};
  constexpr std::array<size_t, 4> rates = {44100, 48000, 32000};
  constexpr std::array<size_t, 4> divisors = {4, 0, 2, 1};  // by version: 2.5, none, 2, 1
  const size_t divisor = divisors[header >> 19 & 3];
  const size_t layer = 4 - (header >> 17 & 3);
  const size_t rate = rates[header >> 10 & 3];
  if (header >> 21 != 0x7FF || divisor == 0 || rate == 0 || (layer != 2 && layer != 3)) return 0;
  const size_t kilobits = (divisor > 1 ? low_rates : layer == 2 ? layer_2 : layer_3)[header >> 12 & 15];
  const size_t samples = layer == 3 && divisor > 1 ? 576 : 1152;
  return kilobits == 0 ? 0 : samples * kilobits * 125 / (rate / divisor) + (header >> 9 & 1);
}

// MPEG audio has no signature, and a recording of a broadcast starts anywhere: look for a run of frames.
std::optional<size_t> first_mpeg_frame(std::string_view head) {
  constexpr uint64_t constant_bits = 0xFFFE0C00;
  for (size_t start = head.find('\xFF'); start < head.size(); start = head.find('\xFF', start + 1)) {
    const uint64_t first = big_endian(head, start, 4);
    size_t offset = start;
    for (int frames = 1;; ++frames) {
      const uint64_t header = big_endian(head, offset, 4);
      if (frame_bytes(header) == 0 || ((header ^ first) & constant_bits) != 0) break;
      offset += frame_bytes(header);
      if (frames == 6 || (start == 0 && offset >= head.size())) return start;
    }
  }
  return std::nullopt;
}

int64_t skip_id3_tags(InputBytes& input) {
  constexpr int most_tags = 16;
  int64_t offset = 0;
  for (int tags = 0; tags < most_tags; ++tags) {
    const std::string header = input.read(offset, 10);
    if (header.size() < 10 || !header.starts_with("ID3") || header[3] < 2 || header[3] > 4) break;
    int64_t size = 0;
    for (const char digit : header.substr(6)) size = size << 7 | (digit & 0x7F);
    offset += size + ((header[5] & 0x10) != 0 ? 20 : 10);  // with a footer or without
  }
  return offset;
}

}  // namespace

bool starts_recording(std::string_view bytes) {
  return std::ranges::any_of(
      signatures, [&](const Signature& s) { return s.verdict == readable && matches(bytes, s.pattern); });
}

Identity identify(InputBytes& input) {
  const int64_t start = skip_id3_tags(input);
  const std::string head = input.read(start, InputBytes::held_bytes / 2);
  if (head.empty() && start > 0) fail_before_first_sample(input);
  if (head.empty()) fail(Code::bad_file, "{} is empty: give a recording", input.name());

  const auto known =
      std::ranges::find_if(signatures, [&](const Signature& s) { return matches(head, s.pattern); });
  const Signature found = known != signatures.end() ? *known : Signature{};
  if (known != signatures.end() && found.verdict == readable) return {.start = start};
  if (found.verdict == not_audio)
    fail(Code::bad_file, "{} is {}, not audio: give a recording", input.name(), found.name);
  const std::string_view other = is_transport_stream(head) ? "an MPEG transport stream" : found.name;
  if (!other.empty()) {
    refuse(Code::unsupported, input, fmt::format("is {}, which quern cannot read", other), "convert it with");
  }
  if (const auto frame = first_mpeg_frame(head)) return {true, start + static_cast<int64_t>(*frame)};
  refuse(Code::bad_file, input, "is not audio that quern knows: WAV, FLAC, MP3, Ogg, AIFF, CAF, AU or SPHERE",
         "if it is a recording, convert it with");
}

}  // namespace quern::audio
