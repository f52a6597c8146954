// Kernels that slide a window without multiplying.
#include "backends/cpu/kernels/windows.h"

#include <cmath>

namespace quern::cpu {
namespace {

QUERN_INLINE void copy(const float* source, int64_t count, float* target) {
  for (int64_t i = 0; i < count; i += lanes)
    store_some(target + i, count - i, load_some(source + i, count - i));
}

QUERN_INLINE void set(float value, int64_t count, float* target) {
  for (int64_t i = 0; i < count; i += lanes) store_some(target + i, count - i, splat(value));
}

// The place whose window has this tap at `position`, or -1.
int64_t place_covering(const ir::WindowAxis& axis, int64_t position, int64_t tap, int64_t places) {
  const int64_t offset = position - axis.source(0, tap);
  return offset >= 0 && offset % axis.stride == 0 && offset / axis.stride < places ? offset / axis.stride
                                                                                   : -1;
}

}  // namespace

void copy_window(const ir::WindowGrid& grid, const float* image, int64_t number, float fill, float* row) {
  const Place place(grid, image, number);
  const int64_t left = grid.across.source(place.across, 0);
  if (grid.across.dilation == 1 && left >= 0 && left + grid.across.size <= grid.width) {
    const int64_t run = grid.across.size * grid.channels;
    for (int64_t tap = 0; tap < grid.down.size; ++tap, row += run) {
      const int64_t y = grid.down.source(place.down, tap);
      y >= 0 && y < grid.height ? copy(place.image + (y * grid.width + left) * grid.channels, run, row)
                                : set(fill, run, row);
    }
    return;
  }
  for_each_tap(grid, place, [&](const float* source) {
    source != nullptr ? copy(source, grid.channels, row) : set(fill, grid.channels, row);
    row += grid.channels;
  });
}

void overlap_add(const ir::WindowGrid& grid, const float* windows, int64_t row, float* target) {
  set(0, grid.channels, target);
  const int64_t line = row / grid.width;
  for (int64_t tap_down = 0; tap_down < grid.down.size; ++tap_down) {
    const int64_t down = place_covering(grid.down, line % grid.height, tap_down, grid.places_down);
    for (int64_t tap = 0; down >= 0 && tap < grid.across.size; ++tap) {
      const int64_t across = place_covering(grid.across, row % grid.width, tap, grid.places_across);
      if (across < 0) continue;
      const int64_t place = (line / grid.height * grid.places_down + down) * grid.places_across + across;
      const float* source =
          windows + (place * grid.taps() + tap_down * grid.across.size + tap) * grid.channels;
      binary(ir::Binary::Function::add, target, source, false, target, grid.channels);
    }
  }
}

void pool(ir::Pool::Function function, const ir::WindowGrid& grid, const float* image, int64_t place,
          float* target) {
  const bool highest = function == ir::Pool::Function::max;
  const int64_t count = grid.channels;
  set(highest ? -INFINITY : 0, count, target);
  for_each_tap(grid, Place(grid, image, place), [&](const float* source) {
    for (int64_t i = 0; source != nullptr && i < count; i += lanes) {
      const F32 next = load_some(source + i, count - i);
      const F32 so_far = load_some(target + i, count - i);
      store_some(target + i, count - i, highest ? max(next, so_far) : so_far + next);
    }
  });
  const auto taps = static_cast<float>(grid.taps());
  if (!highest) binary(ir::Binary::Function::divide, target, &taps, true, target, count);
}

}  // namespace quern::cpu
