// Direct depthwise convolution. A lane is a channel. A run of taps stays in registers, and each input is
// loaded once for all the outputs of a tile that it reaches.
#include "backends/cpu/kernels/windows.h"

namespace quern::cpu {
namespace {

constexpr int tile = 7;  // image models halve 224 down to 7
static_assert(depthwise_unit_places % tile == 0);

// One line of an image, for one vector of channels.
struct Line {
  const float* start;
  int64_t channels;
  int64_t width;
  int64_t count;  // of the channels that are left

  template <bool Whole>
  QUERN_INLINE F32 at(const float* address) const {
    return Whole ? load(address) : load_some(address, count);
  }
};

// Adds `Taps` neighbouring taps, the first of which lies at `left` for the tile's first output.
template <int Taps, int Stride, bool Whole, bool Inside>
QUERN_INLINE void add_taps(const Line& line, int64_t left, const float* filter, F32 (&sums)[tile]) {
  F32 taps[Taps];
  QUERN_UNROLL
  for (int tap = 0; tap < Taps; ++tap) taps[tap] = line.at<Whole>(filter + tap * line.channels);
#pragma GCC unroll 32
  for (int offset = 0; offset < (tile - 1) * Stride + Taps; ++offset) {
    if (!Inside && static_cast<uint64_t>(left + offset) >= static_cast<uint64_t>(line.width)) continue;
    const F32 x = line.at<Whole>(line.start + (left + offset) * line.channels);
    QUERN_UNROLL
    for (int tap = 0; tap < Taps; ++tap) {
      const int output = (offset - tap) / Stride;
      if (offset >= tap && (offset - tap) % Stride == 0 && output < tile)
        sums[output] = fma(x, taps[tap], sums[output]);
    }
  }
}

// For any stride and dilation.
template <bool Whole>
QUERN_INLINE void add_tap(const Line& line, int64_t left, int64_t stride, const float* filter,
                          F32 (&sums)[tile]) {
  const F32 tap = line.at<Whole>(filter);
  QUERN_UNROLL
  for (int output = 0; output < tile; ++output) {
    const int64_t x = left + output * stride;
    if (x >= 0 && x < line.width)
      sums[output] = fma(line.at<Whole>(line.start + x * line.channels), tap, sums[output]);
  }
}

struct Tile {
  const ir::WindowGrid& grid;
  Place place;  // of its first output
  int64_t outputs;
  const float* filter;
  const float* bias;
  float* target;
};

// Taps go in runs of `Taps`, and the rest singly. Without `Whole`, there are fewer channels than lanes.
template <int Taps, int Stride, bool Whole, bool Inside>
void convolve(const Tile& job) {
  const ir::WindowGrid grid = job.grid;
  const int64_t channels = grid.channels;
  for (int64_t next = 0; next < channels; next += lanes) {
    const int64_t first = Whole ? std::min(next, channels - lanes) : 0;  // the last vector may overlap
    F32 sums[tile] = {};
    for (int64_t tap_down = 0; tap_down < grid.down.size; ++tap_down) {
      const int64_t y = grid.down.source(job.place.down, tap_down);
      if (y < 0 || y >= grid.height) continue;
      const Line line = {job.place.image + y * grid.width * channels + first, channels, grid.width,
                         channels - first};
      const float* filter = job.filter + tap_down * grid.across.size * channels + first;
      int64_t tap = 0;
      if constexpr (Taps > 1) {
        for (const int64_t left = grid.across.source(job.place.across, 0); tap + Taps <= grid.across.size;
             tap += Taps) {
          add_taps<Taps, Stride, Whole, Inside>(line, left + tap, filter + tap * channels, sums);
        }
      }
      for (; tap < grid.across.size; ++tap) {
        add_tap<Whole>(line, grid.across.source(job.place.across, tap), grid.across.stride,
                       filter + tap * channels, sums);
      }
    }
    const F32 bias = job.bias != nullptr ? load_some(job.bias + first, channels - first) : F32{};
    QUERN_UNROLL
    for (int output = 0; output < tile; ++output) {
      if (output < job.outputs)
        store_some(job.target + output * channels + first, Whole ? lanes : channels, sums[output] + bias);
    }
  }
}

using Kernel = void (*)(const Tile&);

template <bool Inside>
Kernel kernel_for(const ir::WindowGrid& grid) {
  const ir::WindowAxis& axis = grid.across;
  if (grid.channels < lanes) return convolve<1, 1, false, false>;
  if (axis.dilation > 1 || axis.stride > 2 || axis.size < 3) return convolve<1, 1, true, false>;
  if (axis.stride == 2) return axis.size < 5 ? convolve<3, 2, true, Inside> : convolve<5, 2, true, Inside>;
  if (axis.size < 5 || axis.size == 9) return convolve<3, 1, true, Inside>;
  return axis.size % 5 < axis.size % 7 ? convolve<5, 1, true, Inside> : convolve<7, 1, true, Inside>;
}

}  // namespace

void depthwise_conv(const ir::WindowGrid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* output, Range units) {
  const Kernel kernels[] = {kernel_for<false>(grid), kernel_for<true>(grid)};
  const int64_t units_across = divide_up(grid.places_across, depthwise_unit_places);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t line = unit / units_across * grid.places_across;
    const int64_t first = unit % units_across * depthwise_unit_places;
    const int64_t end = std::min(first + depthwise_unit_places, grid.places_across);
    for (Place place(grid, image, line + first); place.across < end; place.across += tile) {
      const bool inside = grid.across.source(place.across, 0) >= 0 &&
                          grid.across.source(place.across + tile - 1, grid.across.size - 1) < grid.width;
      const int64_t outputs = std::min<int64_t>(tile, end - place.across);
      const int64_t offset = (line + place.across) * grid.channels;
      float* y = output + offset;
      kernels[inside ? 1 : 0]({grid, place, outputs, filter, epilogue.bias, y});
      // The tile is still in the first-level cache.
      const int64_t count = outputs * grid.channels;
      if (epilogue.activation) unary(*epilogue.activation, y, y, count);
      if (epilogue.residual != nullptr)
        binary(ir::Binary::Function::add, y, epilogue.residual + offset, false, y, count);
      if (epilogue.last_activation) unary(*epilogue.last_activation, y, y, count);
    }
  }
}

}  // namespace quern::cpu
