// An image as a matrix of its windows, and back.
#include "backends/cuda/kernels/numbers.cuh"

namespace quern::cuda {
namespace {

// The place whose window has this tap at `source`, or -1.
__device__ int64_t place_of(const Grid::Axis& axis, int64_t source, int64_t tap) {
  int64_t place = source + axis.pad - tap * axis.dilation;
  return place < 0 || split_off(place, axis.stride) != 0 || place >= axis.places ? -1 : place;
}

template <int Channels>
void copy_windows(const Queue& queue, const Grid& grid, const float* image, float fill, float* y) {
  using Vector = Numbers<Channels>;
  const int64_t vectors = grid.channels / Channels;
  const int64_t row = grid.down.size * int64_t{grid.across.size} * vectors;
  for_each(queue, grid.batch * grid.down.places * grid.across.places * row, [=] __device__(int64_t i) {
    int64_t rest = i;
    const int64_t vector = split_off(rest, vectors);
    const int64_t tap_across = split_off(rest, grid.across.size);
    const int64_t tap_down = split_off(rest, grid.down.size);
    const int64_t across = grid.across.source_of(split_off(rest, grid.across.places), tap_across);
    const int64_t down = grid.down.source_of(split_off(rest, grid.down.places), tap_down);
    const int64_t source = (rest * grid.down.extent + down) * grid.across.extent + across;
    reinterpret_cast<Vector*>(y)[i] = across < 0 || down < 0
                                          ? Vector(fill)
                                          : reinterpret_cast<const Vector*>(image)[source * vectors + vector];
  });
}

}  // namespace

void windows(const Queue& queue, const Grid& grid, const float* image, float fill, float* y) {
  (grid.channels % 4 == 0 ? copy_windows<4> : copy_windows<1>)(queue, grid, image, fill, y);
}

void overlap_add(const Queue& queue, const Grid& grid, const float* x, float* image) {
  for_each(queue, grid.batch * grid.down.extent * grid.across.extent * grid.channels,
           [=] __device__(int64_t i) {
             int64_t rest = i;
             const int64_t channel = split_off(rest, grid.channels);
             const int64_t across = split_off(rest, grid.across.extent);
             const int64_t down = split_off(rest, grid.down.extent);
             float sum = 0;
             for (int tap_down = 0; tap_down < grid.down.size; ++tap_down) {
               const int64_t line = place_of(grid.down, down, tap_down);
               for (int tap = 0; line >= 0 && tap < grid.across.size; ++tap) {
                 const int64_t place = place_of(grid.across, across, tap);
                 const int64_t window = (rest * grid.down.places + line) * grid.across.places + place;
                 if (place >= 0)
                   sum += x[((window * grid.down.size + tap_down) * grid.across.size + tap) * grid.channels +
                            channel];
               }
             }
             image[i] = sum;
           });
}

}  // namespace quern::cuda
