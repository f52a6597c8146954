// Direct depthwise convolution. A lane is a channel. A run of taps stays in registers, and each input is
// loaded once for all the outputs of a tile that it reaches.
#include "backends/cpu/kernels/math.h"
#include "backends/cpu/kernels/windows.h"

namespace quern::cpu {
namespace {

constexpr int short_tile = 7;  // image models halve 224 down to 7
constexpr int long_tile = accumulator_registers >= 21 ? 14 : 7;
static_assert(depthwise_unit_places % long_tile == 0);

// Steps from one place's channels to the next's. It hides its value from the compiler, which would otherwise
// work out every offset of a tile beforehand, and then load each from the stack.
class Cursor {
 public:
  Cursor(const float* start, int64_t first, int64_t stride)
      : address_(reinterpret_cast<uintptr_t>(start) + 4 * first * stride), step_(4 * stride) {}

  QUERN_INLINE float* next() {
    asm("" : "+r"(address_));
    return as<float*>(std::exchange(address_, address_ + step_));
  }

 private:
  uintptr_t address_;  // which may lie outside the image
  uintptr_t step_;
};

// One line of an image, for one vector of channels.
struct Line {
  const float* start;
  int64_t channels;
  int64_t width;

  template <bool Whole>
  QUERN_INLINE F32 at(const float* address) const {
    return Whole ? load(address) : load_some(address, channels);
  }
};

// Adds `Taps` neighbouring taps, the first of which lies at `left` for the tile's first output.
template <int Taps, int Stride, bool Whole, bool Inside, int Tile>
QUERN_INLINE void add_taps(const Line& line, int64_t left, const float* filter, F32 (&sums)[Tile]) {
  F32 taps[Taps];
  Cursor weights(filter, 0, line.channels);
  QUERN_UNROLL
  for (F32& tap : taps) tap = line.at<Whole>(weights.next());
  Cursor inputs(line.start, left, line.channels);
  const int64_t begin = -left;
  const int64_t end = line.width - left;
#pragma GCC unroll 40
  for (int offset = 0; offset < (Tile - 1) * Stride + Taps; ++offset) {
    const float* address = inputs.next();
    if (!Inside && (offset < begin || offset >= end)) continue;
    const F32 x = line.at<Whole>(address);
    QUERN_UNROLL
    for (int tap = 0; tap < Taps; ++tap) {
      const int output = (offset - tap) / Stride;
      if (offset >= tap && (offset - tap) % Stride == 0 && output < Tile)
        sums[output] = fma(x, taps[tap], sums[output]);
    }
  }
}

// For any stride and dilation.
template <bool Whole, int Tile>
QUERN_INLINE void add_tap(const Line& line, int64_t left, int64_t stride, const float* filter,
                          F32 (&sums)[Tile]) {
  const F32 tap = line.at<Whole>(filter);
  Cursor inputs(
      as<const float*>(as<uintptr_t>(line.start) + static_cast<uintptr_t>(4 * left * line.channels)), 0,
      stride * line.channels);
  QUERN_UNROLL
  for (F32& sum : sums) {
    asm("" : "+r"(left));
    const float* address = inputs.next();
    if (static_cast<uint64_t>(left) < static_cast<uint64_t>(line.width))
      sum = fma(line.at<Whole>(address), tap, sum);
    left += stride;
  }
}

struct Job {
  ir::WindowGrid grid;
  const float* filter;
  Epilogue epilogue;
};

// Taps go in runs of `Taps`, and the rest singly. Without `Whole`, there are fewer channels than lanes.
template <int Taps, int Stride, bool Whole, bool Inside, int Tile>
[[gnu::noinline]] void convolve_tile(const Job& __restrict job, const Place& __restrict place,
                                     Range taps_down, int64_t outputs, float* target) {
  const ir::WindowGrid& grid = job.grid;
  const int64_t channels = grid.channels;
  const int64_t left = grid.across.source(place.across, 0);
  for (int64_t next = 0; next < channels; next += lanes) {
    const int64_t first = Whole ? std::min(next, channels - lanes) : 0;  // the last vector may overlap
    F32 sums[Tile] = {};
    for (int64_t tap_down = taps_down.begin; tap_down < taps_down.end; ++tap_down) {
      const Line line = {place.image + grid.down.source(place.down, tap_down) * grid.width * channels + first,
                         channels, grid.width};
      const float* filter = job.filter + tap_down * grid.across.size * channels + first;
      int64_t tap = 0;
      if constexpr (Taps > 1) {
        for (; tap + Taps <= grid.across.size; tap += Taps) {
          add_taps<Taps, Stride, Whole, Inside>(line, left + tap, filter + tap * channels, sums);
        }
      }
      if (Taps == 7 && tap + 3 <= grid.across.size) {
        add_taps<3, Stride, Whole, Inside>(line, left + tap, filter + tap * channels, sums);
        tap += 3;
      }
      for (; tap < grid.across.size; ++tap) {
        add_tap<Whole>(line, left + tap * grid.across.dilation, grid.across.stride, filter + tap * channels,
                       sums);
      }
    }
    if (job.epilogue.bias != nullptr) {
      const F32 bias = load_some(job.epilogue.bias + first, Whole ? lanes : channels);
      QUERN_UNROLL
      for (F32& sum : sums) sum += bias;
    }
    apply_cheap(job.epilogue.activation, sums);
    Cursor results(target + first, 0, channels);
    QUERN_UNROLL
    for (int output = 0; output < Tile; ++output) {
      if (output < outputs) store_some(results.next(), Whole ? lanes : channels, sums[output]);
    }
  }
}

// From `place` along its line, to `end`.
template <int Taps, int Stride, bool Whole>
void convolve(const Job& job, Place place, int64_t end, float* target) {
  const ir::WindowGrid& grid = job.grid;
  Range taps_down = {0, grid.down.size};
  while (taps_down.begin < taps_down.end && grid.down.source(place.down, taps_down.begin) < 0)
    ++taps_down.begin;
  while (taps_down.begin < taps_down.end && grid.down.source(place.down, taps_down.end - 1) >= grid.height)
    --taps_down.end;
  const auto advance = [&]<int Tile>() {
    const int64_t outputs = std::min<int64_t>(Tile, end - place.across);
    const bool inside = grid.across.source(place.across, 0) >= 0 &&
                        grid.across.source(place.across + Tile - 1, grid.across.size - 1) < grid.width;
    const auto kernel = inside ? convolve_tile<Taps, Stride, Whole, Taps != 1, Tile>
                               : convolve_tile<Taps, Stride, Whole, false, Tile>;
    kernel(job, place, taps_down, outputs, target);
    place.across += Tile;
    target += Tile * grid.channels;
  };
  while (Taps > 1 && end - place.across > short_tile)
    advance.template operator()<Taps == 1 ? short_tile : long_tile>();
  while (place.across < end) advance.template operator()<short_tile>();
}

auto kernel_for(const ir::WindowGrid& grid) {
  const ir::WindowAxis& axis = grid.across;
  if (grid.channels < lanes) return &convolve<1, 1, false>;
  if (axis.dilation > 1 || axis.stride > 2 || axis.size < 3) return &convolve<1, 1, true>;
  if (axis.stride == 2) return axis.size < 5 ? &convolve<3, 2, true> : &convolve<5, 2, true>;
  if (axis.size < 5 || axis.size == 9) return &convolve<3, 1, true>;
  return axis.size % 5 < axis.size % 7 ? &convolve<5, 1, true> : &convolve<7, 1, true>;
}

}  // namespace

void depthwise_conv(const ir::WindowGrid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* output, Range units) {
  const Job job = {grid, filter, epilogue};
  const auto kernel = kernel_for(grid);
  const int64_t units_across = divide_up(grid.places_across, depthwise_unit_places);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t first = unit % units_across * depthwise_unit_places;
    const int64_t end = std::min(first + depthwise_unit_places, grid.places_across);
    const int64_t place = unit / units_across * grid.places_across + first;
    float* y = output + place * grid.channels;
    kernel(job, Place(grid, image, place), end, y);
    // The unit's results are still in cache.
    const int64_t count = (end - first) * grid.channels;
    if (epilogue.activation && !is_cheap(epilogue.activation)) unary(*epilogue.activation, y, y, count);
    if (epilogue.residual != nullptr)
      binary(ir::Binary::Function::add, y, epilogue.residual + (y - output), false, y, count);
    if (epilogue.last_activation) unary(*epilogue.last_activation, y, y, count);
  }
}

}  // namespace quern::cpu
