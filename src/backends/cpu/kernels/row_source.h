// Finds the pieces of a float product's rows: in a matrix, or under a convolution's windows.
#pragma once

#include "backends/cpu/kernels/float_product.h"
#include "backends/cpu/kernels/windows.h"

namespace quern::cpu {

class RowSource {
 public:
  static int64_t room_bytes(int64_t columns, int64_t taps) {
    if (taps == 0) return 0;
    return taps * float_tile * 8 + 4 * (columns / taps < shortest_piece ? float_tile * columns : columns);
  }

  RowSource(const Product& job, uint8_t* room) : job_(job) {
    if (job.windows == nullptr) return;
    starts_ = reinterpret_cast<const float**>(room);
    floats_ = reinterpret_cast<float*>(starts_ + job.windows->taps() * float_tile);
    if (job.windows->channels >= shortest_piece) std::fill_n(floats_, job.windows->channels, 0.0F);
  }

  // Valid until the next call.
  const FloatRows& rows(Range range) {
    if (range.begin == first_) return found_;
    first_ = range.begin;
    const int64_t count = range.end - range.begin;
    if (job_.windows == nullptr) {
      for (int64_t row = 0; row < count; ++row)
        plain_[row] = job_.input.values + (first_ + row) * job_.input.columns;
      return found_ = {plain_, 1, job_.input.columns, count};
    }
    const ir::WindowGrid grid = *job_.windows;
    Place place(grid, job_.input.values, first_);
    const bool by_taps = grid.channels >= shortest_piece;
    for (int64_t row = 0; row < count; ++row, place.advance(grid))
      by_taps ? find_taps(grid, place, row) : find_lines(grid, place, row);
    const int64_t pieces = by_taps ? grid.taps() : grid.down.size;
    return found_ = {starts_, pieces, by_taps ? grid.channels : grid.across.size * grid.channels, count};
  }

 private:
  // With fewer channels than this, a piece is a whole line of the window.
  static constexpr int64_t shortest_piece = 16;

  QUERN_INLINE void find_taps(const ir::WindowGrid& grid, const Place& place, int64_t row) {
    const float** start = starts_ + row;
    for_each_tap(grid, place, [&](const float* source) {
      *start = source != nullptr ? source : floats_;
      start += float_tile;
    });
  }

  // A window that does not lie in the image as whole lines is copied.
  QUERN_INLINE void find_lines(const ir::WindowGrid& grid, const Place& place, int64_t row) {
    const int64_t top = grid.down.source(place.down, 0);
    const int64_t left = grid.across.source(place.across, 0);
    const float* start = floats_ + row * job_.weight.columns;
    int64_t step = grid.across.size * grid.channels;
    if (grid.across.dilation == 1 && top >= 0 && top + grid.down.reach() <= grid.height && left >= 0 &&
        left + grid.across.size <= grid.width) {
      start = place.image + (top * grid.width + left) * grid.channels;
      step = grid.down.dilation * grid.width * grid.channels;
    } else {
      copy_window(grid, job_.input.values, first_ + row, 0, floats_ + row * job_.weight.columns);
    }
    for (int64_t line = 0; line < grid.down.size; ++line)
      starts_[line * float_tile + row] = start + line * step;
  }

  const Product& job_;
  int64_t first_ = -1;
  FloatRows found_ = {};
  const float* plain_[float_tile] = {};
  const float** starts_ = nullptr;
  float* floats_ = nullptr;  // a tile's copied windows, or the zeros that stand for padding
};

}  // namespace quern::cpu
