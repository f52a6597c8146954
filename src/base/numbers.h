// Small integer helpers.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

namespace quern {

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

// Empty on overflow.
inline std::optional<int64_t> checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

// Files put values at any address.
template <class T>
T load_unaligned(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store_unaligned(void* target, const T& value) {
  std::memcpy(target, &value, sizeof value);
}

// As std::from_chars, which some standard libraries lack for a double.
std::from_chars_result parse_number(std::string_view text, double& number);
inline std::from_chars_result parse_number(std::string_view text, int64_t& number) {
  return std::from_chars(text.data(), text.data() + text.size(), number);
}

// "91,203,584", for messages.
std::string with_commas(uint64_t value);

}  // namespace quern
