// Kernels that slide a window over an image.
#include "backends/cuda/kernels/finish.cuh"

namespace quern::cuda {
namespace {

// Where a tap of the window at `place` lies, or -1 in the padding.
__device__ int64_t source_of(const Grid::Axis& axis, int64_t place, int64_t tap) {
  const int64_t source = place * axis.stride + tap * axis.dilation - axis.pad;
  return source < 0 || source >= axis.extent ? -1 : source;
}

// The place whose window has this tap at `source`, or -1.
__device__ int64_t place_of(const Grid::Axis& axis, int64_t source, int64_t tap) {
  int64_t place = source + axis.pad - tap * axis.dilation;
  return place < 0 || split_off(place, axis.stride) != 0 || place >= axis.places ? -1 : place;
}

// A thread takes `Channels` channels of `Places` neighbouring places, which share each tap's weights. With
// `Taps` known, and no stride or dilation across, they share their inputs too.
template <int Channels, int Places, int Taps>
__global__ void __launch_bounds__(128)
    depthwise_kernel(const Grid grid, const float* image, const float* filter, const Epilogue epilogue,
                     float* y) {
  using Vector = Numbers<Channels>;
  release_next();
  int64_t item = blockIdx.x * int64_t{128} + threadIdx.x;
  const int64_t channel = split_off(item, grid.channels / Channels) * Channels;
  const int64_t first = split_off(item, blocks_for(grid.across.places, Places)) * Places;
  const int64_t line = item;
  const int64_t down = split_off(item, grid.down.places);
  await_inputs();
  if (item >= grid.batch) return;
  const auto at = [&](const float* numbers, int64_t place) {
    return place < 0 ? Vector(0)
                     : *reinterpret_cast<const Vector*>(numbers + place * grid.channels + channel);
  };
  Vector sums[Places] = {};
  const auto add = [&](int place, const Vector& weights, const Vector& inputs) {
#pragma unroll
    for (int i = 0; i < Channels; ++i) sums[place].at[i] += weights.at[i] * inputs.at[i];
  };
  for (int tap_down = 0; tap_down < grid.down.size; ++tap_down) {
    const int64_t source = source_of(grid.down, down, tap_down);
    if (source < 0) continue;
    const float* inputs = image + (item * grid.down.extent + source) * grid.across.extent * grid.channels;
    const float* taps = filter + int64_t{tap_down} * grid.across.size * grid.channels;
    if constexpr (Taps > 0) {
      Vector held[Places + Taps - 1];
#pragma unroll
      for (int i = 0; i < Places + Taps - 1; ++i) held[i] = at(inputs, source_of(grid.across, first, i));
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) {
        const Vector weights = at(taps, tap);
#pragma unroll
        for (int place = 0; place < Places; ++place) add(place, weights, held[place + tap]);
      }
    } else {
#pragma unroll 4
      for (int tap = 0; tap < grid.across.size; ++tap) {
        const Vector weights = at(taps, tap);
#pragma unroll
        for (int place = 0; place < Places; ++place)
          add(place, weights, at(inputs, source_of(grid.across, first + place, tap)));
      }
    }
  }
  Ending<Channels, true> endings[Places];
#pragma unroll
  for (int place = 0; place < Places; ++place) {
    endings[place] = Ending<Channels, true>(channel);
    endings[place].fetch(epilogue, line * grid.across.places + min(first + place, grid.across.places - 1),
                         grid.channels);
  }
#pragma unroll
  for (int place = 0; place < Places; ++place) {
    if (first + place >= grid.across.places) break;
    const int64_t row = line * grid.across.places + first + place;
    endings[place].apply(epilogue, sums[place]);
    sums[place].template put<true>(y + row * grid.channels, channel, grid.channels);
  }
}

}  // namespace

void windows(const Queue& queue, const Grid& grid, const float* image, float fill, float* y) {
  const int64_t row = grid.down.size * int64_t{grid.across.size} * grid.channels;
  for_each(queue, grid.batch * grid.down.places * grid.across.places * row, [=] __device__(int64_t i) {
    int64_t rest = i;
    const int64_t channel = split_off(rest, grid.channels);
    const int64_t tap_across = split_off(rest, grid.across.size);
    const int64_t tap_down = split_off(rest, grid.down.size);
    const int64_t across = source_of(grid.across, split_off(rest, grid.across.places), tap_across);
    const int64_t down = source_of(grid.down, split_off(rest, grid.down.places), tap_down);
    y[i] = across < 0 || down < 0
               ? fill
               : image[((rest * grid.down.extent + down) * grid.across.extent + across) * grid.channels +
                       channel];
  });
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

void depthwise_conv(const Queue& queue, const Grid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* y) {
  const auto start = [&](auto kernel, int channels, int places) {
    const int64_t threads =
        grid.batch * grid.down.places * blocks_for(grid.across.places, places) * (grid.channels / channels);
    launch(queue, kernel, dim3(blocks_for(threads, 128)), 128, 0, grid, image, filter, epilogue, y);
  };
  if (grid.channels % 4 != 0) return start(depthwise_kernel<1, 2, 0>, 1, 2);
  switch (grid.across.stride == 1 && grid.across.dilation == 1 ? grid.across.size : 0) {
    case 3: return start(depthwise_kernel<4, 4, 3>, 4, 4);
    case 5: return start(depthwise_kernel<4, 4, 5>, 4, 4);
    case 7: return start(depthwise_kernel<4, 4, 7>, 4, 4);
    default: return start(depthwise_kernel<4, 2, 0>, 4, 2);
  }
}

}  // namespace quern::cuda
