#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace quern {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

struct Utf8Character {
  enum class State : uint8_t { valid, invalid, cut_short };
  State state;
  size_t size;    // if not valid, the bytes that one U+FFFD stands for: Unicode's "maximal subpart"
  char32_t code;  // if valid
};

// `text` must not be empty.
constexpr Utf8Character first_character(std::string_view text) {
  using enum Utf8Character::State;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (size_t index = 1; index < size; ++index, low = 0x80, high = 0xBF) {
    if (index == text.size()) return {cut_short, index};
    const auto next = static_cast<uint8_t>(text[index]);
    if (next < low || next > high) return {invalid, index};
    code = code << 6 | (next & 0x3FU);
  }
  return {valid, size, code};
}

// `text` must not be empty.
constexpr Utf8Character last_character(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && (static_cast<uint8_t>(text[begin]) & 0xC0) == 0x80) --begin;
  return first_character(text.substr(begin));
}

constexpr size_t valid_utf8_prefix(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Utf8Character next = first_character(text.substr(size));
    if (next.state != Utf8Character::State::valid) break;
    size += next.size;
  }
  return size;
}

constexpr bool is_valid_utf8(std::string_view text) { return valid_utf8_prefix(text) == text.size(); }

}  // namespace quern
