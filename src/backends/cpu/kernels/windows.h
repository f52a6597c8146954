#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/simd.h"

namespace quern::cpu {

// A place's image, and its coordinates among the places.
struct Place {
  Place(const ir::WindowGrid& grid, const float* images, int64_t place)
      : image(images +
              place / grid.places_across / grid.places_down * grid.height * grid.width * grid.channels),
        down(place / grid.places_across % grid.places_down),
        across(place % grid.places_across) {}

  QUERN_INLINE void advance(const ir::WindowGrid& grid) {
    if (++across < grid.places_across) return;
    across = 0;
    if (++down < grid.places_down) return;
    down = 0;
    image += grid.height * grid.width * grid.channels;
  }

  const float* image;
  int64_t down, across;
};

// Calls visit(the channels under it) for each tap in order, with null in the padding.
QUERN_INLINE void for_each_tap(const ir::WindowGrid& grid, const Place& place, auto visit) {
  for (int64_t tap_down = 0; tap_down < grid.down.size; ++tap_down) {
    const int64_t y = grid.down.source(place.down, tap_down);
    for (int64_t tap = 0; tap < grid.across.size; ++tap) {
      const int64_t x = grid.across.source(place.across, tap);
      const bool inside = y >= 0 && y < grid.height && x >= 0 && x < grid.width;
      visit(inside ? place.image + (y * grid.width + x) * grid.channels : nullptr);
    }
  }
}

}  // namespace quern::cpu
