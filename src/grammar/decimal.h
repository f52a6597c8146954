// Bounds on numbers. A reply's digits are compared with theirs, so that no rounding takes part.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

namespace quern::grammar {

// Its size is 0.digits times ten to the `magnitude`. By default it is zero.
struct Decimal {
  double nearest = 0;
  std::string digits;  // no zero at either end
  int magnitude = 0;

  static Decimal of(double value);  // the shortest that reads back as it
  static Decimal of_integer(std::string_view text, double nearest);

  // From here on, neighbouring integers can be the same double.
  bool is_large() const { return std::abs(nearest) >= 0x1p53; }
  Decimal next_double(int direction) const { return of(std::nextafter(nearest, direction * HUGE_VAL)); }

  Decimal operator-() const { return {-nearest, digits, magnitude}; }
  bool operator<(const Decimal& other) const;
  bool operator==(const Decimal&) const = default;
};

// Both ends belong to it.
struct NumberRange {
  Decimal low = Decimal::of(-HUGE_VAL);
  Decimal high = Decimal::of(HUGE_VAL);
  bool is_exact = true;  // no large end was rounded on its way from the schema's text

  bool is_empty() const { return high < low; }
  void narrow(const NumberRange& other);
  bool operator==(const NumberRange&) const = default;
};

}  // namespace quern::grammar
