#include "grammar/spelling.h"

#include <bit>
#include <charconv>

namespace quern::grammar {
namespace {

Spelling whole_character(char32_t code) { return {{CodeRange{code, code}}, true}; }

Spelling read_utf8(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return lead < ' ' ? Spelling{} : whole_character(lead);
  const size_t size = std::countl_one(lead);
  if (size < 2 || size > 4) return {};
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : bytes.substr(1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  const auto missing = static_cast<uint8_t>(size - bytes.size());
  const CodeRange spanned = {code << 6 * missing, ((code + 1) << 6 * missing) - 1};
  const CodeRange codes = spanned & CodeRange{size == 2 ? 0x80U : size == 3 ? 0x800U : 0x10000U, last_code};
  return {{codes}, codes == spanned, missing};
}

// The UTF-16 units that \uXXXX can become, given any part of its start.
CodeRange escaped_units(std::string_view bytes) {
  if (!std::string_view("\\u").starts_with(bytes.substr(0, 2))) return {};
  const std::string_view digits = bytes.substr(std::min<size_t>(2, bytes.size()));
  uint32_t unit = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr;
  if (end != digits.data() + digits.size()) return {};
  const size_t missing_bits = 4 * (4 - digits.size());
  return {unit << missing_bits, ((unit + 1) << missing_bits) - 1};
}

Spelling read_escape(std::string_view bytes) {
  constexpr size_t unit_size = 6;
  if (bytes.size() == 2) {
    const size_t at = std::string_view(R"("\/bfnrt)").find(bytes[1]);
    if (at != std::string_view::npos) return whole_character("\"\\/\b\f\n\r\t"[at]);
  }
  const CodeRange first = escaped_units(bytes.substr(0, unit_size));
  const CodeRange high = first & CodeRange{0xD800, 0xDBFF};
  if (high.is_empty()) return {{first}, bytes.size() == unit_size};
  const CodeRange low =
      escaped_units(bytes.substr(std::min(unit_size, bytes.size()))) & CodeRange{0xDC00, 0xDFFF};
  if (low.is_empty()) return {};
  const CodeRange paired = {from_surrogates(high.first, low.first), from_surrogates(high.last, low.last)};
  return {{paired, first}, bytes.size() == 2 * unit_size};
}

}  // namespace

Spelling read_spelling(std::string_view bytes) {
  return bytes[0] == '\\' ? read_escape(bytes) : read_utf8(bytes);
}

uint32_t count_plain(CodeRange codes) {
  constexpr std::array<CodeRange, 5> plain = {
      {{' ', '!'}, {'#', '['}, {']', 0x2027}, {0x202A, 0xD7FF}, {0xE000, last_code}}};
  uint32_t count = 0;
  for (const CodeRange range : plain) {
    const CodeRange common = range & codes;
    if (!common.is_empty()) count += common.last - common.first + 1;
  }
  return count;
}

}  // namespace quern::grammar
