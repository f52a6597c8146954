// The numbers of a range, read a byte at a time.
#pragma once

#include <cstdint>

#include "grammar/decimal.h"

namespace quern::grammar {

// The syntax of a number so far. It forgets the mantissa's digits, so that states repeat.
struct NumberText {
  enum class Part : uint8_t { start, minus, zero, whole, point, fraction, mark, exponent_sign, exponent };
  Part part = Part::start;
  bool is_negative = false;
  uint8_t significant = 0;  // digits from the first that is not zero
  uint8_t decimals = 0;
  int16_t magnitude = 0;  // of the mantissa, as in Decimal
  bool is_exponent_negative = false;
  uint8_t exponent_digits = 0;
  int16_t exponent = 0;

  // False, and unchanged, if `byte` is no part of it.
  bool push(char byte);
  bool operator==(const NumberText&) const = default;
};

// A number in progress is a NumberText and a state, at first 0: how its digits compare with each bound's.
class NumberShape {
 public:
  NumberShape(NumberRange range, bool is_integer);

  // `text` has taken `byte` already.
  uint32_t state_after(const NumberText& text, char byte, uint32_t state) const;
  bool accepts(const NumberText& text, uint32_t state) const;
  bool can_finish(const NumberText& text, uint32_t state) const;

 private:
  struct Span {
    int first;
    int last;
    bool meets(int from, int to) const { return first <= last && first <= to && from <= last; }
  };

  const NumberRange& sizes(const NumberText& text) const { return text.is_negative ? negative_ : positive_; }
  Span magnitudes(const NumberText& text, uint32_t state, int more_digits) const;
  bool can_finish_mantissa(const NumberText& text, uint32_t state) const;
  bool can_finish_exponent(const NumberText& text, uint32_t state) const;

  NumberRange positive_;  // absolute values, on each side of zero
  NumberRange negative_;
  bool is_integer_;
};

}  // namespace quern::grammar
