#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "image/image.h"

namespace quern {

inline constexpr size_t most_image_bytes = size_t{256} << 20;

// A JPEG, PNG, BMP or GIF file, known by its content and turned as its EXIF data says. Alpha is dropped.
// Errors call the file `name`.
Image decode_image(std::string_view bytes, const std::string& name);

// Fails if an image of this size is past the limits.
void check_image_size(int64_t width, int64_t height, const std::string& name);

}  // namespace quern
