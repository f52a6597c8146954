#include "cli/input.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"
#include "base/numbers.h"
#include "base/utf8.h"

namespace quern::cli {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::string_view name;
  std::string_view mark;
  size_t unit_bytes;
  bool big_endian;

  uint32_t unit_at(std::string_view bytes, size_t offset) const {
    uint32_t unit = 0;
    for (size_t index = 0; index < unit_bytes; ++index) {
      unit = unit << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? index : unit_bytes - 1 - index)]);
    }
    return unit;
  }
};

// UTF-32's marks come first, since one begins with one of UTF-16's.
constexpr std::array<Encoding, 4> wide_encodings = {{{"UTF-32", "\xFF\xFE\0\0"sv, 4, false},
                                                     {"UTF-32", "\0\0\xFE\xFF"sv, 4, true},
                                                     {"UTF-16", "\xFF\xFE", 2, false},
                                                     {"UTF-16", "\xFE\xFF", 2, true}}};

// Whether most units are ASCII. In UTF-8, that would be a text in which every other byte is zero.
bool looks_like(const Encoding& encoding, std::string_view bytes) {
  const size_t units = bytes.size() / encoding.unit_bytes;
  if (units < 2 || bytes.size() % encoding.unit_bytes != 0) return false;
  size_t ascii = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += encoding.unit_bytes) {
    const uint32_t unit = encoding.unit_at(bytes, offset);
    ascii += unit > 0 && unit < 0x80 ? 1 : 0;
  }
  return ascii > units / 2;
}

// Half of a surrogate pair, or of a unit, becomes a byte that is not UTF-8 either.
std::string transcoded(std::string_view bytes, const Encoding& encoding) {
  constexpr char not_text = '\xFF';
  const size_t step = encoding.unit_bytes;
  std::string text;
  for (; bytes.size() >= step; bytes.remove_prefix(step)) {
    uint32_t code = encoding.unit_at(bytes, 0);
    if (step == 2 && code >> 10 == 0x36 && bytes.size() >= 4 && encoding.unit_at(bytes, 2) >> 10 == 0x37) {
      bytes.remove_prefix(step);
      code = 0x10000 + ((code & 0x3FF) << 10 | (encoding.unit_at(bytes, 0) & 0x3FF));
    }
    if (!utf8proc_codepoint_valid(static_cast<int32_t>(code))) {
      text += not_text;
      continue;
    }
    std::array<uint8_t, 4> character;
    text.append(character.begin(),
                character.begin() + utf8proc_encode_char(static_cast<int32_t>(code), character.data()));
  }
  if (!bytes.empty()) text += not_text;
  return text;
}

std::string as_utf8(std::string bytes, const std::string& name, Console& console) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::move(bytes.erase(0, 3));
  for (const Encoding& encoding : wide_encodings) {
    if (bytes.starts_with(encoding.mark)) {
      return transcoded(std::string_view(bytes).substr(encoding.mark.size()), encoding);
    }
  }
  if (bytes.find('\0') == std::string::npos) return bytes;
  for (const Encoding& encoding : wide_encodings) {
    if (!looks_like(encoding, bytes)) continue;
    console.note("note: reading {} as {}, though it has no byte-order mark", name, encoding.name);
    return transcoded(bytes, encoding);
  }
  return bytes;
}

void warn_unless_text(std::string_view text, std::string_view name, Console& console) {
  const std::string_view valid = text.substr(0, valid_utf8_prefix(text));
  if (valid.size() == text.size()) return;
  console.note(
      "warning: {} has bytes that are not text, first in line {}; they are read as U+FFFD: save it as UTF-8",
      name, 1 + std::ranges::count(valid, '\n'));
}

}  // namespace

bool has_input(const Arguments& arguments) {
  return arguments.prompt || arguments.file || !is_terminal(Stream::input);
}

std::string read_all(InputFile& file, std::string_view way_out) {
  constexpr size_t most_input_bytes = size_t{256} << 20;
  std::string bytes;
  for (std::string part = file.read_some(); !part.empty(); part = file.read_some()) {
    if (bytes.size() + part.size() > most_input_bytes) {
      fail(Code::unsupported, "{} is longer than the limit of {} bytes: {}", file.name(),
           with_commas(most_input_bytes), way_out);
    }
    bytes += part;
  }
  return bytes;
}

std::string read_text_file(const std::string& path, Console& console) {
  InputFile file(path);
  std::string text = as_utf8(read_all(file, "give a part of it"), file.name(), console);
  warn_unless_text(text, file.name(), console);
  return text;
}

std::string read_input(const Arguments& arguments, LastLineBreak last_line_break, Console& console) {
  if (!has_input(arguments)) throw UsageError("give the text with -p TEXT or -f FILE, or pipe it in");
  if (arguments.prompt) {
    warn_unless_text(*arguments.prompt, "the prompt", console);
    return *arguments.prompt;
  }
  std::string text = read_text_file(arguments.file.value_or("-"), console);
  if (last_line_break == LastLineBreak::drop && text.ends_with('\n')) {
    text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  }
  return text;
}

}  // namespace quern::cli
