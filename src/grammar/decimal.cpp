#include "grammar/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

namespace quern::grammar {
namespace {

Decimal read_decimal(std::string_view text, double nearest) {
  if (nearest == 0) return {};
  if (text.starts_with('-')) text.remove_prefix(1);
  const size_t mark = std::min(text.find('e'), text.size());
  std::string digits(text.substr(0, mark));
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  const size_t first = digits.find_first_not_of('0');
  const int exponent = mark == text.size() ? 0 : std::stoi(std::string(text.substr(mark + 1)));
  return {nearest, digits.substr(first, digits.find_last_not_of('0') + 1 - first),
          static_cast<int>(point) - static_cast<int>(first) + exponent};
}

}  // namespace

Decimal Decimal::of(double value) {
  if (std::isinf(value)) return {value, "1", std::numeric_limits<double>::max_exponent10 + 2};
  return read_decimal(fmt::format("{}", value), value);
}

Decimal Decimal::of_integer(std::string_view text, double nearest) { return read_decimal(text, nearest); }

bool Decimal::operator<(const Decimal& other) const {
  if (nearest != other.nearest) return nearest < other.nearest;
  const auto own = std::tie(magnitude, digits);
  const auto theirs = std::tie(other.magnitude, other.digits);
  return nearest < 0 ? theirs < own : own < theirs;
}

void NumberRange::narrow(const NumberRange& other) {
  low = std::max(low, other.low);
  high = std::min(high, other.high);
  is_exact &= other.is_exact;
}

}  // namespace quern::grammar
