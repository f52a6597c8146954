// An input is a JPEG or PNG file, whose pixels do not matter.
#include <array>

#include "harness.h"
#include "image/orientation.h"

void quern::fuzz::try_input(std::string_view input) {
  const std::array<uint8_t, 18> pixels = {1, 0, 0, 2, 0, 0, 4, 0, 0, 8, 0, 0, 16, 0, 0, 32, 0, 0};
  const Image shown = upright({pixels.data(), 3, 2, 3, 9}, input);
  int seen = 0;
  for (int64_t y = 0; y < shown.height; ++y) {
    for (int64_t x = 0; x < shown.width; ++x) seen += *shown.at(x, y);
  }
  require(seen == 63, "each pixel shows once");
}
