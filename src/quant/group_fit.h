// Finds the step and offset that suit a group of values, by weighted least squares over trial roundings.
#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <limits>

#include "quant/format.h"

namespace quern {

// Each lane follows a group of its own, so no sum crosses lanes and every machine gives the same bytes.
inline constexpr int lanes = 4;
using Lanes = float __attribute__((vector_size(lanes * sizeof(float))));
using LaneIntegers = int32_t __attribute__((vector_size(lanes * sizeof(int32_t))));

constexpr Lanes in_all_lanes(float value) { return Lanes{value, value, value, value}; }
// Both give `b` if `a` is NaN.
inline Lanes larger(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes smaller(Lanes a, Lanes b) { return a < b ? a : b; }

inline Lanes clamped(Lanes value, float low, float high) {
  return smaller(larger(value, in_all_lanes(low)), in_all_lanes(high));
}

inline Lanes nearest_integer(Lanes value, float low, float high) {
  constexpr float no_fraction = 0x1.8p23F;  // floats this large are whole, so the addition rounds
  return clamped(value, low, high) + no_fraction - no_fraction;
}

// Zero where the quotient would not be finite.
inline Lanes quotient(Lanes top, Lanes bottom) {
  const auto safe = larger(bottom, -bottom) > 1e-20F;
  return safe ? top / (safe ? bottom : in_all_lanes(1)) : Lanes{};
}

// A format's levels, and the nearest of them to a number.
template <const Format& F>
struct Levels {
  static constexpr int lowest = F.has_levels() ? F.levels.front() : -F.zero;
  static constexpr int highest = F.has_levels() ? F.levels.back() : (1 << F.code_bits()) - 1 - F.zero;

  static Lanes nearest(Lanes value) {
    if constexpr (F.has_levels()) {
      const LaneIntegers cell = cell_of(value);
      return Lanes{table.levels[cell[0]], table.levels[cell[1]], table.levels[cell[2]],
                   table.levels[cell[3]]};
    }
    return nearest_integer(value, lowest, highest);
  }

  static LaneIntegers nearest_code(Lanes value) {
    if constexpr (F.has_levels()) {
      const LaneIntegers cell = cell_of(value);
      return LaneIntegers{table.codes[cell[0]], table.codes[cell[1]], table.codes[cell[2]],
                          table.codes[cell[3]]};
    }
    return __builtin_convertvector(nearest(value), LaneIntegers) + F.zero;
  }

 private:
  // Levels are whole, so all numbers in a cell half a unit wide have the same nearest level.
  static constexpr int cells = 2 * (highest - lowest) + 1;
  static LaneIntegers cell_of(Lanes value) {
    return __builtin_convertvector(clamped(2 * (value - float{lowest}), 0, cells - 1), LaneIntegers);
  }

  struct Table {
    std::array<uint8_t, cells> codes;
    std::array<float, cells> levels;
  };
  static constexpr Table table = [] {
    Table result = {};
    for (int cell = 0, code = 0; cell < cells; ++cell) {
      if (code + 1 < std::ssize(F.levels) && cell + 2 * lowest >= F.levels[code] + F.levels[code + 1]) ++code;
      result.codes[cell] = code;
      result.levels[cell] = F.levels[code];
    }
    return result;
  }();
};

// value = step x level + offset
struct Line {
  Lanes step = {};
  Lanes offset = {};
};

// Weighted sums over a group's values (x) and the levels they were rounded to (l).
struct Moments {
  Lanes one = {}, x = {}, l = {}, ll = {}, lx = {};

  // The weighted squared error, less a part that is the same for every line and rounding.
  Lanes error(const Line& line) const {
    return line.step * (line.step * ll + 2 * (line.offset * l - lx)) +
           line.offset * (line.offset * one - 2 * x);
  }

  Lanes best_offset(Lanes step) const { return (x - step * l) / one; }
  Line best_line_through_zero() const { return {quotient(lx, ll)}; }

  // Formats subtract their minimum, so an offset cannot be positive.
  Line best_line() const {
    const Lanes step = quotient(one * lx - l * x, one * ll - l * l);
    const Lanes offset = best_offset(step);
    const auto allowed = (offset <= 0) & (step >= 0);
    return {allowed ? step : larger(best_line_through_zero().step, Lanes{}), allowed ? offset : Lanes{}};
  }
};

// `lanes` consecutive groups, and the best line found for each.
template <const Format& F>
class GroupFit {
 public:
  explicit GroupFit(const float* values) {
    Lanes squares = {};
    for (int i = 0; i < size; ++i) {
      values_[i] = Lanes{values[i], values[size + i], values[2 * size + i], values[3 * size + i]};
      squares += values_[i] * values_[i];
    }
    // Errors in large values cost a model more. Against even weights, these lose a little in plain RMS
    // error and bring the model's predictions closer to the original's.
    const Lanes per_mean_square = quotient(in_all_lanes(size), squares);
    for (int i = 0; i < size; ++i) {
      weights_[i] = 0.8F + values_[i] * values_[i] * per_mean_square;
      best_.one += weights_[i];
      best_.x += weights_[i] * values_[i];
    }
    search();
  }

  const Line& line() const { return line_; }
  const Moments& moments() const { return best_; }

  // Writes the codes of all the groups, in the order of their values.
  void round_to(const Line& line, uint8_t* codes) const {
    const Lanes per_step = quotient(in_all_lanes(1), line.step);
    for (int i = 0; i < size; ++i) {
      const LaneIntegers code = Levels<F>::nearest_code((values_[i] - line.offset) * per_step);
      for (int lane = 0; lane < lanes; ++lane) codes[lane * size + i] = code[lane];
    }
  }

 private:
  static constexpr int size = F.group_values;

  // The error has many local minima, so trials put the extreme values at several places near the end levels.
  void search() {
    Lanes low = {};
    Lanes high = values_[0];
    for (const Lanes value : values_) {
      low = smaller(low, value);
      high = larger(high, value);
    }
    if constexpr (F.has_minimum()) {
      constexpr std::array insets = {-0.35F, -0.05F, 0.25F, 0.55F, 0.9F};
      for (const float low_inset : insets) {
        for (const float high_inset : insets) {
          const Lanes step = (high - low) / (Levels<F>::highest - high_inset - low_inset);
          try_rounding({step, low - step * low_inset});
        }
      }
    } else {
      const Lanes peak = high > -low ? high : low;
      if constexpr (F.has_levels()) {
        for (const float end : {Levels<F>::lowest, Levels<F>::highest}) {
          for (const float reach : {0.85F, 0.92F, 0.96F, 1.0F, 1.04F, 1.1F, 1.2F})
            try_rounding({peak / (end * reach)});
        }
      } else {
        for (int trial = 0; trial < 18; ++trial)
          try_rounding({peak / (Levels<F>::lowest + 0.45F * (trial - 1))});
      }
    }
    try_rounding(line_);
  }

  // Rounds the values to `trial`, fits a line to those levels, and keeps it in the lanes where it is better.
  void try_rounding(Line trial) {
    const Lanes per_step = quotient(in_all_lanes(1), trial.step);
    Moments sums = {.one = best_.one, .x = best_.x};
    for (int i = 0; i < size; ++i) {
      const Lanes shifted = F.has_minimum() ? values_[i] - trial.offset : values_[i];
      const Lanes level = Levels<F>::nearest(shifted * per_step);
      const Lanes weighted = weights_[i] * level;
      if constexpr (F.has_minimum()) sums.l += weighted;
      sums.ll += weighted * level;
      sums.lx += weighted * values_[i];
    }
    const Line fitted = F.has_minimum() ? sums.best_line() : sums.best_line_through_zero();
    const Lanes error = sums.error(fitted);
    const auto better = error < error_;
    const auto keep = [&](Lanes& kept, Lanes found) { kept = better ? found : kept; };
    keep(error_, error);
    keep(line_.step, fitted.step);
    keep(line_.offset, fitted.offset);
    keep(best_.l, sums.l);
    keep(best_.ll, sums.ll);
    keep(best_.lx, sums.lx);
  }

  std::array<Lanes, size> values_;
  std::array<Lanes, size> weights_;
  Line line_;
  Moments best_;
  Lanes error_ = in_all_lanes(std::numeric_limits<float>::infinity());
};

}  // namespace quern
