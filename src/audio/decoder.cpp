#include "audio/decoder.h"

#include <algorithm>

#include "audio/identify.h"
#include "base/ascii.h"

namespace quern::audio {
namespace {

// As one word of a shell's command.
std::string quoted(const std::string& path) {
  const auto is_plain = [](char c) {
    return is_ascii_word(c) || c == '.' || c == '/' || c == '_' || c == '-';
  };
  if (std::ranges::all_of(path, is_plain)) return path;
  std::string word = "'";
  for (const char c : path) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

}  // namespace

void refuse(Code code, const InputBytes& input, std::string_view problem, std::string_view advice) {
  const std::optional<std::string>& path = input.path();
  fail(code, "{} {}; {}: ffmpeg -i {} -vn -ac 1 -ar 16000 converted.wav", input.name(), problem, advice,
       path ? quoted(*path) : "FILE");
}

void fail_joined(const InputBytes& input) {
  fail(Code::unsupported,
       "{} is several files joined, and only the first could be read: give them one at a time, or join them "
       "with ffmpeg's concat filter",
       input.name());
}

void fail_cut_short(const InputBytes& input, std::string_view evidence) {
  refuse(Code::bad_file, input, fmt::format("is cut short: {}", evidence),
         "copy it again, or save what it has with");
}

void fail_before_first_sample(const InputBytes& input) {
  fail(Code::bad_file, "{} is cut short: it ends before its first sample; copy it again", input.name());
}

std::unique_ptr<Decoder> open_decoder(std::unique_ptr<InputBytes> input) {
  const Identity identity = identify(*input);
  return (identity.is_mpeg ? open_mpeg : open_sndfile)(std::move(input), identity.start);
}

}  // namespace quern::audio
