// Windows that slide over one or two axes. Tensors have channels last: [batch, height, width, channels],
// where the batch may be left out, and so may the height.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "ir/type.h"

namespace quern::ir {

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t dilation = 1;

  int64_t reach() const { return (size - 1) * dilation + 1; }
  // Where a tap of the window at `place` lies: perhaps in the padding.
  int64_t source(int64_t place, int64_t tap) const { return place * stride + tap * dilation - pad_before; }
  bool operator==(const WindowAxis&) const = default;
  auto attributes() { return std::tie(size, stride, pad_before, pad_after, dilation); }
};

// Outermost first. Taps are numbered in that order too.
using Window = std::vector<WindowAxis>;

int64_t taps_of(const Window& window);

// One run's windows, always with a batch and two axes.
struct WindowGrid {
  // `image` is what the windows slide over; `places` has a row for each window.
  WindowGrid(const Window& window, const Type& image, const Type& places, Sizes sizes);

  WindowAxis down, across;
  int64_t batch, height, width, channels;
  int64_t places_down, places_across;

  int64_t taps() const { return down.size * across.size; }
  int64_t places() const { return batch * places_down * places_across; }
  // The image's row under this tap of this place, or -1 in the padding.
  int64_t source(int64_t place, int64_t tap) const;
};

}  // namespace quern::ir
