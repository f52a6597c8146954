#include "image/preprocessing.h"

#include <algorithm>
#include <cmath>

namespace quern {
namespace {

struct Size {
  int64_t width, height;
};

// As Python's round(): a half goes to the even neighbour.
int64_t nearest(double value) { return std::llrint(value); }

Size resized_size(const Preprocessing& how, const Image& image) {
  if (how.crop_mode == CropMode::squash) return {how.resize_width, how.resize_height};
  if (how.crop_mode == CropMode::center && how.resize_width == how.resize_height) {
    const int64_t shorter = std::min(image.width, image.height);
    return {how.resize_width * image.width / shorter, how.resize_height * image.height / shorter};
  }
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const auto [least, most] = std::minmax(
      {width / static_cast<double>(how.resize_width), height / static_cast<double>(how.resize_height)});
  const double shrink = how.crop_mode == CropMode::border ? most : least;
  return {std::max<int64_t>(nearest(width / shrink), 1), std::max<int64_t>(nearest(height / shrink), 1)};
}

ResizedAxis centre_of(int64_t length, int64_t wanted) {
  if (length <= wanted) return {length, 0, length};
  return {length, nearest(static_cast<double>(length - wanted) / 2), wanted};
}

}  // namespace

void Preprocessing::apply(const Image& image, std::span<float> input) const {
  const Size size = resized_size(*this, image);
  const Image centre =
      resize(image, centre_of(size.width, width), centre_of(size.height, height), interpolation);
  const int64_t left = (width - centre.width) / 2;
  const int64_t top = (height - centre.height) / 2;
  std::array<uint8_t, 3> margin = {};
  for (size_t channel = 0; crop_mode == CropMode::border && channel < 3; ++channel) {
    margin[channel] = static_cast<uint8_t>(nearest(255 * std::clamp(mean[channel], 0.F, 1.F)));
  }
  float* target = input.data();
  for (int64_t y = -top; y < height - top; ++y) {
    for (int64_t x = -left; x < width - left; ++x) {
      const bool inside = x >= 0 && x < centre.width && y >= 0 && y < centre.height;
      const uint8_t* pixel = inside ? centre.at(x, y) : margin.data();
      for (size_t channel = 0; channel < 3; ++channel) {
        *target++ = (static_cast<float>(pixel[channel]) / 255 - mean[channel]) / deviation[channel];
      }
    }
  }
}

}  // namespace quern
