#include "grammar/number_shape.h"

#include "base/ascii.h"
#include "grammar/limits.h"

namespace quern::grammar {
namespace {

using NumberPart = NumberText::Part;

// Those of normal, finite doubles.
constexpr int least_magnitude = -306;
constexpr int greatest_magnitude = 308;

// A state has one of these for the low bound, and one above it for the high bound.
enum DigitOrder : uint32_t { same_digits, smaller_digits, greater_digits };
constexpr int order_bits = 2;
uint32_t low_order(uint32_t state) { return state & ((1 << order_bits) - 1); }
uint32_t high_order(uint32_t state) { return state >> order_bits; }

uint32_t order_after(uint32_t order, char digit, const Decimal& bound, size_t index) {
  if (order != same_digits) return order;
  const char theirs = index < bound.digits.size() ? bound.digits[index] : '0';
  return digit == theirs ? same_digits : digit < theirs ? smaller_digits : greater_digits;
}

bool push_digit(NumberText& text, int digit) {
  if (text.part >= NumberPart::mark) {
    if (text.exponent_digits == max_exponent_digits) return false;
    text.part = NumberPart::exponent;
    text.exponent = 10 * text.exponent + digit;
    ++text.exponent_digits;
    return true;
  }
  const bool is_significant = digit != 0 || text.significant > 0;
  if (text.part >= NumberPart::point) {
    if (text.decimals == max_digits) return false;
    text.part = NumberPart::fraction;
    text.magnitude -= !is_significant;
    ++text.decimals;
  } else {
    if (text.part == NumberPart::zero || text.magnitude == max_digits) return false;
    text.part = is_significant ? NumberPart::whole : NumberPart::zero;
    text.magnitude += is_significant;
  }
  text.significant += is_significant;
  return true;
}

}  // namespace

bool NumberText::push(char byte) {
  using enum Part;
  if (is_ascii_digit(byte)) return push_digit(*this, byte - '0');
  if (byte == '-' && part == start) {
    part = minus;
    is_negative = true;
  } else if (byte == '.' && (part == zero || part == whole)) {
    part = point;
  } else if ((byte == 'e' || byte == 'E') && (part == whole || part == fraction) && significant > 0) {
    part = mark;
  } else if ((byte == '+' || byte == '-') && part == mark) {
    part = exponent_sign;
    is_exponent_negative = byte == '-';
  } else {
    return false;
  }
  return true;
}

NumberShape::NumberShape(NumberRange range, bool is_integer) : is_integer_(is_integer) {
  const auto tighten = [&](Decimal& bound, int inwards) {
    if (!bound.is_large()) {
      if (is_integer) bound = Decimal::of(inwards * std::ceil(inwards * bound.nearest));
    } else if (!is_integer || !range.is_exact) {
      // A validator may round the number or the bound but not the other, so keep a whole double clear.
      bound = bound.next_double(inwards);
    }
  };
  tighten(range.low, 1);
  tighten(range.high, -1);
  positive_ = {std::max(range.low, Decimal()), range.high};
  negative_ = {std::max(-range.high, Decimal()), -range.low};
  // A minus sign must lead to more than -0.
  if (range.low.nearest == 0) negative_.high = Decimal::of(-1);
}

uint32_t NumberShape::state_after(const NumberText& text, char byte, uint32_t state) const {
  if (!is_ascii_digit(byte) || text.significant == 0 || text.part == NumberPart::exponent) return state;
  const size_t index = text.significant - 1;
  return order_after(low_order(state), byte, sizes(text).low, index) |
         order_after(high_order(state), byte, sizes(text).high, index) << order_bits;
}

// Those at which the digits so far, and up to `more_digits` others, can lie within the range.
NumberShape::Span NumberShape::magnitudes(const NumberText& text, uint32_t state, int more_digits) const {
  const Decimal& low = sizes(text).low;
  const Decimal& high = sizes(text).high;
  if (high.nearest == 0) return {1, 0};
  const bool reaches_low =
      low_order(state) == greater_digits ||
      (low_order(state) == same_digits && std::ssize(low.digits) <= text.significant + more_digits);
  return {low.nearest == 0 ? least_magnitude : std::max(least_magnitude, low.magnitude + !reaches_low),
          std::min(greatest_magnitude, high.magnitude - (high_order(state) == greater_digits))};
}

bool NumberShape::accepts(const NumberText& text, uint32_t state) const {
  using enum NumberPart;
  if (text.part != zero && text.part != whole && text.part != fraction && text.part != exponent) return false;
  if (text.significant == 0) return sizes(text).low.nearest == 0;
  const int magnitude = text.magnitude + (text.is_exponent_negative ? -text.exponent : text.exponent);
  return magnitudes(text, state, 0).meets(magnitude, magnitude);
}

bool NumberShape::can_finish(const NumberText& text, uint32_t state) const {
  if (text.part != NumberPart::start && sizes(text).is_empty()) return false;
  if (is_integer_ && text.part >= NumberPart::point) return false;
  if (text.part >= NumberPart::mark) return can_finish_exponent(text, state);
  if (text.significant > 0) return can_finish_mantissa(text, state);
  if (accepts(text, state)) return true;
  return std::ranges::any_of(std::string_view("123456789.0-"), [&](char byte) {
    NumberText next = text;
    return next.push(byte) && can_finish(next, state_after(next, byte, state));
  });
}

bool NumberShape::can_finish_mantissa(const NumberText& text, uint32_t state) const {
  const Span span = magnitudes(text, state, max_digits - text.decimals);
  if (span.meets(text.magnitude, text.part == NumberPart::whole ? max_digits : text.magnitude)) return true;
  // An exponent could rescue almost any digits, but a model that may write 95 where 1 is the most will not go
  // on to add one. So it counts only in a range whose numbers are usually written with it.
  const bool is_scientific = sizes(text).high.nearest < 1e-4 || sizes(text).low.nearest >= 1e16;
  return !is_integer_ && is_scientific && text.magnitude == 1 && span.first <= span.last;
}

bool NumberShape::can_finish_exponent(const NumberText& text, uint32_t state) const {
  const Span span = magnitudes(text, state, 0);
  if (text.part == NumberPart::mark) return span.first <= span.last;
  const Span exponents = text.is_exponent_negative
                             ? Span{text.magnitude - span.last, text.magnitude - span.first}
                             : Span{span.first - text.magnitude, span.last - text.magnitude};
  for (int digits = text.exponent_digits, scale = 1; digits <= max_exponent_digits; ++digits, scale *= 10) {
    if (exponents.meets(text.exponent * scale, (text.exponent + 1) * scale - 1)) return true;
  }
  return false;
}

}  // namespace quern::grammar
