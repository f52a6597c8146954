#pragma once

#include <string_view>

#include "image/image.h"

namespace quern {

// The image as a viewer shows it, by the EXIF orientation in the JPEG or PNG file that it came from. As in
// viewers, EXIF data that makes no sense has no effect.
Image upright(const Image& stored, std::string_view file);

}  // namespace quern
