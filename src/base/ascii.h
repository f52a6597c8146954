// ASCII text, whatever the locale.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quern {

constexpr bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii_word(char c) {
  return is_ascii_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string ascii_upper(std::string_view text);
std::string ascii_lower(std::string_view text);
std::string_view ascii_trimmed(std::string_view text);
// Without the empty items.
std::vector<std::string_view> split_list(std::string_view list, char separator);

// Exactly so many lower-case hexadecimal digits.
bool is_hex_digest(std::string_view text, size_t digits);

}  // namespace quern
