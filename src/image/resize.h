#pragma once

#include "image/image.h"

namespace quern {

enum class Interpolation : uint8_t { bilinear, bicubic };

// An axis's new length, and the part of that which is wanted.
struct ResizedAxis {
  int64_t length;
  int64_t first;
  int64_t count;
};

// Antialiased, with Pillow's arithmetic: the models were trained and scored on its pixels. Only the wanted
// part is computed, so a thin image costs no more than a square one.
Image resize(const Image& image, ResizedAxis across, ResizedAxis down, Interpolation interpolation);

}  // namespace quern
