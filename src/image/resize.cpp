#include "image/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace quern {
namespace {

// Of a weight. Eight more hold the sample, and two its sign and the cubic's overshoot.
constexpr int fraction_bits = 22;

double filter(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::bilinear) return std::max(1 - x, 0.0);
  // Keys' cubic, with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// One new pixel, as a sum of neighbouring old ones.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;

  int64_t end() const { return first + std::ssize(weights); }
};

std::vector<Taps> taps_for(int64_t old_length, ResizedAxis axis, Interpolation interpolation) {
  const double step = static_cast<double>(old_length) / static_cast<double>(axis.length);
  const double stretch = std::max(step, 1.0);  // shrinking widens the filter
  const double radius = (interpolation == Interpolation::bilinear ? 1 : 2) * stretch;
  std::vector<Taps> all;
  for (int64_t place = axis.first; place < axis.first + axis.count; ++place) {
    const double centre = (static_cast<double>(place) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    std::vector<double> exact;
    for (int64_t old = first; old < std::min<int64_t>(std::llround(centre + radius), old_length); ++old) {
      exact.push_back(filter(interpolation, (static_cast<double>(old) - centre + 0.5) * (1 / stretch)));
    }
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    Taps& taps = all.emplace_back(Taps{first});
    for (const double weight : exact) {
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << fraction_bits))));
    }
  }
  return all;
}

// Each of the rows from `top` to before `bottom`, rounded to bytes.
Image resize_rows(const Image& image, const std::vector<Taps>& columns, int64_t top, int64_t bottom) {
  const int64_t width = std::ssize(columns);
  const auto pixels = std::make_shared<std::vector<uint8_t>>((bottom - top) * width * 3);
  uint8_t* target = pixels->data();
  for (int64_t y = top; y < bottom; ++y) {
    for (const Taps& taps : columns) {
      std::array<int32_t, 3> sums;
      sums.fill(1 << (fraction_bits - 1));
      for (int64_t x = taps.first; const int32_t weight : taps.weights) {
        const uint8_t* pixel = image.at(x++, y);
        for (size_t channel = 0; channel < 3; ++channel) sums[channel] += pixel[channel] * weight;
      }
      for (const int32_t sum : sums)
        *target++ = static_cast<uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
    }
  }
  return {pixels->data(), width, bottom - top, 3, width * 3, pixels};
}

Image resize_rows_first(const Image& image, ResizedAxis across, ResizedAxis down,
                        Interpolation interpolation) {
  std::vector<Taps> rows = taps_for(image.height, down, interpolation);
  const int64_t top = rows.front().first;
  const Image narrowed =
      resize_rows(image, taps_for(image.width, across, interpolation), top, rows.back().end());
  for (Taps& taps : rows) taps.first -= top;
  return resize_rows(narrowed.transposed(), rows, 0, across.count).transposed();
}

}  // namespace

Image resize(const Image& image, ResizedAxis across, ResizedAxis down, Interpolation interpolation) {
  // Each pass rounds, so their order shows in the result. This is how Pillow chooses it.
  const int64_t rows_lost = image.height - down.length;
  if (rows_lost > 0 && rows_lost > 2 * (image.width - across.length)) {
    return resize_rows_first(image.transposed(), down, across, interpolation).transposed();
  }
  return resize_rows_first(image, across, down, interpolation);
}

}  // namespace quern
