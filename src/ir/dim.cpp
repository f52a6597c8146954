#include "ir/dim.h"

#include "base/error.h"

namespace quern::ir {
namespace {

int64_t fitting(bool overflowed, const int64_t& result) {
  if (overflowed) fail(Code::invalid_argument, "an extent is too large");
  return result;
}

int64_t plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  return fitting(__builtin_add_overflow(a, b, &sum), sum);
}

int64_t times(int64_t a, int64_t factor) {
  if (factor < 1) fail(Code::invalid_argument, "an extent's factor is {}: it must be positive", factor);
  int64_t product = 0;
  return fitting(__builtin_mul_overflow(a, factor, &product), product);
}

int64_t divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

Dim operator+(Dim dim, int64_t amount) {
  dim.constant = plus(dim.constant, amount);
  return dim;
}

Dim operator-(Dim dim, int64_t amount) { return dim + plus(~amount, 1); }

Dim operator*(Dim dim, int64_t factor) {
  dim.constant = times(dim.constant, factor);
  if (!dim.fixed()) dim.multiplier = times(dim.multiplier, factor);
  return dim;
}

Dim operator/(Dim dim, int64_t factor) {
  if (factor < 1) fail(Code::invalid_argument, "an extent's divisor is {}: it must be positive", factor);
  if (dim.fixed() || dim.multiplier % factor == 0) {
    if (!dim.fixed()) dim.multiplier /= factor;
    dim.constant = divide_down(dim.constant, factor);
    return dim;
  }
  if (factor % dim.multiplier != 0) {
    fail(Code::invalid_argument, "the extent {} cannot be divided by {}: use a constant extent here",
         to_string(dim), factor);
  }
  const int64_t shift = plus(dim.shift, times(divide_down(dim.constant, dim.multiplier), dim.divisor));
  dim.divisor = times(dim.divisor, factor / dim.multiplier);
  dim.multiplier = 1;
  dim.constant = divide_down(shift, dim.divisor);
  dim.shift = shift % dim.divisor + (shift % dim.divisor < 0 ? dim.divisor : 0);
  return dim;
}

std::string to_string(const Dim& dim) {
  if (dim.fixed()) return std::to_string(dim.constant);
  std::string text = fmt::format("${}", dim.symbol);
  if (dim.shift != 0) text = fmt::format("({} + {})", text, dim.shift);
  if (dim.divisor != 1) text += fmt::format(" / {}", dim.divisor);
  if (dim.multiplier != 1) text += fmt::format(" x {}", dim.multiplier);
  if (dim.constant > 0) text += fmt::format(" + {}", dim.constant);
  if (dim.constant < 0) text += " - " + std::to_string(dim.constant).substr(1);
  return text;
}

}  // namespace quern::ir
