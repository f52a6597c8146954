#include "ir/window.h"

namespace quern::ir {

int64_t taps_of(const Window& window) {
  int64_t taps = 1;
  for (const WindowAxis& axis : window) taps *= axis.size;
  return taps;
}

WindowGrid::WindowGrid(const Window& window, const Type& image, const Type& places, Sizes sizes)
    : down(window.size() == 2 ? window[0] : WindowAxis{}),
      across(window.back()),
      batch(image.rank() == window.size() + 2 ? image.shape[0].at(sizes) : 1),
      height(window.size() == 2 ? image.shape.end()[-3].at(sizes) : 1),
      width(image.shape.end()[-2].at(sizes)),
      channels(image.columns()),
      places_down(window.size() == 2 ? places.shape.end()[-3].at(sizes) : 1),
      places_across(places.shape.end()[-2].at(sizes)) {}

int64_t WindowGrid::source(int64_t place, int64_t tap) const {
  const int64_t line = place / places_across;
  const int64_t y = down.source(line % places_down, tap / across.size);
  const int64_t x = across.source(place % places_across, tap % across.size);
  return y < 0 || y >= height || x < 0 || x >= width ? -1 : (line / places_down * height + y) * width + x;
}

}  // namespace quern::ir
