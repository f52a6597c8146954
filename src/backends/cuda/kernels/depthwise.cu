// Depthwise convolution. Its images are small, so its time is that of its trips to memory: a block makes one.
#include "backends/cuda/kernels/copies.cuh"
#include "backends/cuda/kernels/finish.cuh"

namespace quern::cuda {
namespace {

constexpr int tile_channels = 16;
constexpr int strip_places = 4;  // neighbours across, which share their inputs
constexpr int tile_strips = 16;
constexpr int tile_threads = tile_strips * tile_channels / 2;
constexpr int most_tile_bytes = 40 << 10;

// The results that a block makes, and the inputs that it holds for them.
struct Tile {
  int strips_across, lines;
  int width, height;  // of the inputs
  int pitch;          // of their lines in shared memory, in places
  int64_t groups, count_across, count_down;
};

// With a gap after each strip's places, neighbouring strips use different banks.
constexpr int with_gaps(int place, int stride) { return place + place / (strip_places * stride); }

// A thread makes two channels of a strip, and takes the taps across in runs of `Run`.
template <int Run, int Stride>
__global__ void __launch_bounds__(tile_threads)
    depthwise_tile_kernel(const Grid grid, const Tile tile, const float* image, const float* filter,
                          const Epilogue epilogue, float* y) {
  extern __shared__ __align__(16) float held_taps[];
  const auto channels = static_cast<int>(grid.channels);
  const int taps = grid.down.size * grid.across.size;
  float* held_inputs = held_taps + taps * tile_channels;
  int64_t item = blockIdx.x;
  const int first_channel = static_cast<int>(split_off(item, tile.groups)) * tile_channels;
  const int64_t first_across = split_off(item, tile.count_across) * tile.strips_across * strip_places;
  const int64_t first_down = split_off(item, tile.count_down) * tile.lines;

  const int quarter = threadIdx.x % 4 * 4;
  const bool is_real = first_channel + quarter < channels;
  filter += first_channel + quarter;
  for (int tap = threadIdx.x / 4; is_real && tap < taps; tap += tile_threads / 4)
    prefetch(filter + int64_t{tap} * channels);
  // The part of the tile's inputs that is not padding.
  const int64_t left = first_across * Stride - grid.across.pad;
  const int64_t top = first_down * grid.down.stride - grid.down.pad;
  const auto within = [](int64_t place, int length) {
    return static_cast<int>(min(max(place, int64_t{0}), int64_t{length}));
  };
  const int2 columns = {within(-left, tile.width), within(grid.across.extent - left, tile.width)};
  const int2 lines = {within(-top, tile.height), within(grid.down.extent - top, tile.height)};
  const float* corner = image + ((item * grid.down.extent + top) * grid.across.extent + left) * channels +
                        first_channel + quarter;

  const int pair = threadIdx.x % (tile_channels / 2) * 2;
  const int strip = threadIdx.x / (tile_channels / 2) % tile.strips_across;
  const int line = threadIdx.x / (tile_channels / 2) / tile.strips_across;
  const int64_t across = first_across + strip * strip_places;
  const int places = first_channel + pair < channels && first_down + line < grid.down.places
                         ? within(grid.across.places - across, strip_places)
                         : 0;
  const int64_t first_row = (item * grid.down.places + first_down + line) * grid.across.places + across;

  await_inputs();
  // Any sooner, and many kernels would wait at once, each crowded onto the few multiprocessors with room.
  release_next();
  for (int down = threadIdx.x / 32; down < tile.height; down += tile_threads / 32) {
    const float* source = corner + down * grid.across.extent * channels;
    const bool has_line = is_real && down >= lines.x && down < lines.y;
    for (int place = threadIdx.x % 32 / 4; place < tile.width; place += 8) {
      const bool real = has_line && place >= columns.x && place < columns.y;
      start_copy(held_inputs + (down * tile.pitch + with_gaps(place, Stride)) * tile_channels + quarter,
                 real ? source + int64_t{place} * channels : image, real);
    }
  }
  for (int tap = threadIdx.x / 4; is_real && tap < taps; tap += tile_threads / 4)
    start_copy(held_taps + tap * tile_channels + quarter, filter + int64_t{tap} * channels);
  end_batch();
  Ending<2, true> endings[strip_places];
#pragma unroll
  for (int place = 0; place < strip_places; ++place) {
    endings[place] = Ending<2, true>(first_channel + pair);
    if (place < places) endings[place].fetch(epilogue, first_row + place, channels);
  }
  await_copies<0>();
  __syncthreads();
  if (places == 0) return;

  const auto at = [&](const float* numbers, int place) {
    return *reinterpret_cast<const Numbers<2>*>(numbers + place * tile_channels + pair);
  };
  Numbers<2> sums[strip_places] = {};
  for (int tap_down = 0; tap_down < grid.down.size; ++tap_down) {
    const int start = (line * grid.down.stride + tap_down * grid.down.dilation) * tile.pitch;
    for (int first = 0; first < grid.across.size; first += Run) {
      const int corner_place = start + with_gaps(strip * strip_places * Stride + first, Stride);
      const int left_over = grid.across.size - first;
      constexpr int span = (strip_places - 1) * Stride;
      Numbers<2> inputs[span + Run];
#pragma unroll
      for (int i = 0; i < span + Run; ++i) {
        if (i < span + left_over) inputs[i] = at(held_inputs, corner_place + with_gaps(i, Stride));
      }
#pragma unroll
      for (int tap = 0; tap < Run; ++tap) {
        if (tap >= left_over) continue;
        const Numbers<2> weights = at(held_taps, tap_down * grid.across.size + first + tap);
#pragma unroll
        for (int i = 0; i < 2 * strip_places; ++i)
          sums[i / 2].at[i % 2] += weights.at[i % 2] * inputs[i / 2 * Stride + tap].at[i % 2];
      }
    }
  }
#pragma unroll
  for (int place = 0; place < strip_places; ++place) {
    if (place >= places) break;
    endings[place].apply(epilogue, sums[place]);
    sums[place].put<true>(y + (first_row + place) * channels, first_channel + pair, channels);
  }
}

// False, with nothing started, for a window or a channel count that tiles do not suit.
bool start_tiles(const Queue& queue, const Grid& grid, const float* image, const float* filter,
                 const Epilogue& epilogue, float* y) {
  const Grid::Axis& across = grid.across;
  const Grid::Axis& down = grid.down;
  if (grid.channels % 4 != 0 || across.stride > 2 || across.dilation > 1) return false;
  int lines = 1;
  while (lines < 8 && lines < down.places) lines *= 2;
  const int strips = tile_strips / lines;
  const int64_t width = (strips * strip_places - 1) * across.stride + int64_t{across.size};
  const int64_t height = (lines - 1) * int64_t{down.stride} + (down.size - 1) * int64_t{down.dilation} + 1;
  if (std::max(width, height) > most_tile_bytes) return false;
  const int pitch = with_gaps(static_cast<int>(width), across.stride);
  const int64_t bytes = (height * pitch + down.size * across.size) * tile_channels * 4;
  if (bytes > most_tile_bytes) return false;
  const Tile tile = {strips,
                     lines,
                     static_cast<int>(width),
                     static_cast<int>(height),
                     pitch,
                     blocks_for(grid.channels, tile_channels),
                     blocks_for(across.places, strips * strip_places),
                     blocks_for(down.places, lines)};
  const auto with_stride = [&]<int Stride>() {
    return across.size <= 3   ? depthwise_tile_kernel<3, Stride>
           : across.size <= 5 ? depthwise_tile_kernel<5, Stride>
                              : depthwise_tile_kernel<8, Stride>;
  };
  launch(queue, across.stride == 1 ? with_stride.operator()<1>() : with_stride.operator()<2>(),
         dim3(grid.batch * tile.count_down * tile.count_across * tile.groups), tile_threads, bytes, grid,
         tile, image, filter, epilogue, y);
  return true;
}

}  // namespace

void depthwise_conv(const Queue& queue, const Grid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* y) {
  if (start_tiles(queue, grid, image, filter, epilogue, y)) return;
  for_each(queue, grid.batch * grid.down.places * grid.across.places * grid.channels,
           [=] __device__(int64_t i) {
             int64_t item = i;
             const int64_t channel = split_off(item, grid.channels);
             Ending<1, true> ending(channel);
             ending.fetch(epilogue, item, grid.channels);
             const int64_t across = split_off(item, grid.across.places);
             const int64_t down = split_off(item, grid.down.places);
             Numbers<1> sum(0);
             for (int tap_down = 0; tap_down < grid.down.size; ++tap_down) {
               const int64_t line = grid.down.source_of(down, tap_down);
#pragma unroll 4
               for (int tap = 0; tap < grid.across.size; ++tap) {
                 const int64_t place = grid.across.source_of(across, tap);
                 const int64_t source = (item * grid.down.extent + line) * grid.across.extent + place;
                 sum.at[0] += (line < 0 || place < 0 ? 0 : image[source * grid.channels + channel]) *
                              filter[(tap_down * int64_t{grid.across.size} + tap) * grid.channels + channel];
               }
             }
             ending.apply(epilogue, sum);
             y[i] = sum.at[0];
           });
}

}  // namespace quern::cuda
