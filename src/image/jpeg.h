// JPEG decoders round differently, which moves logits by more than 1e-3. libjpeg is the one that Pillow uses.
#pragma once

#include <string>
#include <string_view>

#include "image/image.h"

namespace quern {

struct DecodedImage {
  Image image;  // has no pixels if the file is damaged or cut short
  bool cut_short = false;
};

// Fails, calling the file `name`, only if it is past a limit.
DecodedImage decode_jpeg(std::string_view bytes, const std::string& name);

}  // namespace quern
