// Pictures as 8-bit RGB.
#pragma once

#include <cstdint>
#include <memory>

namespace quern {

inline constexpr int64_t longest_image_side = 65535;
inline constexpr int64_t most_image_pixels = 250'000'000;

// Pixels of three bytes, at any steps, so that turning and mirroring copy nothing.
struct Image {
  const uint8_t* origin = nullptr;  // the top left pixel
  int64_t width = 0;
  int64_t height = 0;
  int64_t across = 3;  // bytes to the pixel on the right
  int64_t down = 0;    // and to the one below
  std::shared_ptr<const void> owner;

  const uint8_t* at(int64_t x, int64_t y) const { return origin + x * across + y * down; }
  Image transposed() const { return {origin, height, width, down, across, owner}; }
  Image mirrored() const { return {at(width - 1, 0), width, height, -across, down, owner}; }
  Image upside_down() const { return {at(0, height - 1), width, height, across, -down, owner}; }
};

}  // namespace quern
