// From a picture to a model's input, as timm's evaluation transform does it.
#pragma once

#include <array>
#include <span>

#include "image/resize.h"

namespace quern {

// How the image takes the resize box, before the centre is cut out.
enum class CropMode : uint8_t {
  center,  // it covers the box and keeps its proportions
  squash,  // it becomes the box
  border,  // it fits inside the box, on the mean colour
};

struct Preprocessing {
  int64_t height = 0;
  int64_t width = 0;
  int64_t resize_height = 0;
  int64_t resize_width = 0;
  CropMode crop_mode = CropMode::center;
  Interpolation interpolation = Interpolation::bicubic;
  std::array<float, 3> mean = {};  // of samples from 0 to 1
  std::array<float, 3> deviation = {};

  int64_t floats() const { return height * width * 3; }
  // Writes [height, width, 3].
  void apply(const Image& image, std::span<float> input) const;
};

}  // namespace quern
