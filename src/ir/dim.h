// An extent: a constant, or a function of a symbol that each instance bounds and each run sets.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <tuple>

namespace quern::ir {

// One number for each of a graph's symbols.
using Sizes = std::span<const int64_t>;

inline constexpr int64_t largest_symbol = int64_t{1} << 24;

// (symbol + shift) / divisor x multiplier + constant: enough for strides, padding and merged axes. The shift
// is below the divisor, so that equal functions are equal objects.
struct Dim {
  int64_t constant = 0;
  int32_t symbol = -1;
  int64_t shift = 0;
  int64_t divisor = 1;
  int64_t multiplier = 1;

  Dim() = default;
  Dim(int64_t extent) : constant(extent) {}
  static Dim of_symbol(int32_t index) {
    Dim dim;
    dim.symbol = index;
    return dim;
  }

  bool fixed() const { return symbol < 0; }
  int64_t at(Sizes sizes) const {
    return fixed() ? constant : (sizes[symbol] + shift) / divisor * multiplier + constant;
  }
  bool operator==(const Dim&) const = default;
  auto attributes() { return std::tie(constant, symbol, shift, divisor, multiplier); }
};

// These fail if the result has no such form. Factors are positive, and division rounds down.
Dim operator+(Dim dim, int64_t amount);
Dim operator-(Dim dim, int64_t amount);
Dim operator*(Dim dim, int64_t factor);
Dim operator/(Dim dim, int64_t factor);

// "576", "$0", "($0 + 1) / 2"
std::string to_string(const Dim& dim);

}  // namespace quern::ir
