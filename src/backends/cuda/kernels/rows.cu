// Kernels that give a block a row.
#include "backends/cuda/kernels/copies.cuh"
#include "backends/cuda/kernels/numbers.cuh"

namespace quern::cuda {
namespace {

// The eight columns that a thread takes at once: those of half a step, which are 16 bytes of Halves.
template <bool Whole>
struct Piece {
  Numbers<2> pairs[4];

  __device__ static int column_of(int piece, int pair) {
    return piece / 8 * unit_columns + 16 * pair + piece % 8 * 2;
  }

  Piece() = default;
  __device__ Piece(const float* row, int piece, int columns) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      pairs[pair] = Numbers<2>::of<Whole>(row, column_of(piece, pair), columns);
  }

  __device__ float operator[](int i) const { return pairs[i / 2].at[i % 2]; }
};

// Of these a thread reads each once. It reads any more of them again for every pass.
constexpr int held_pieces = 2;

// The length of `Whole` rows is even. `Normalised` ones have a gain.
template <bool Whole, bool Normalised>
__global__ void __launch_bounds__(1024)
    write_rows_kernel(const Rows job, float* floats, const Halves halves, const Order order) {
  using Part = Piece<Whole>;
  __shared__ float rooms[3][32];
  release_next();
  const int64_t row = blockIdx.x;
  const auto pieces = static_cast<int>(halves.units() * 8);
  const auto columns = static_cast<int>(halves.columns);
  const int gain_columns = Normalised ? columns : 0;
  const int bias_columns = Normalised && job.bias != nullptr ? columns : 0;
  for (int column = 8 * threadIdx.x; row == 0 && column < gain_columns; column += 8 * blockDim.x)
    prefetch(job.gain + column);
  await_inputs();
  int source = blockIdx.x;
  if (__builtin_expect(order.rows != nullptr, false)) {
    if (order.rows[row] < 0) return;
    source = order.rows[row] / order.sharers;
  }
  const float* x = job.x + int64_t{source} * columns;

  Part held[held_pieces], gains[held_pieces];
#pragma unroll
  for (int i = 0; i < held_pieces; ++i) {
    held[i] = Part(x, threadIdx.x + i * blockDim.x, columns);
    gains[i] = Part(job.gain, threadIdx.x + i * blockDim.x, gain_columns);
  }
  const auto each_piece = [&](auto work) {
#pragma unroll
    for (int i = 0; i < held_pieces; ++i) {
      if (const int piece = threadIdx.x + i * blockDim.x; piece < pieces) work(piece, held[i], gains[i]);
    }
    for (int piece = threadIdx.x + held_pieces * blockDim.x; piece < pieces; piece += blockDim.x)
      work(piece, Part(x, piece, columns), Part(job.gain, piece, gain_columns));
  };

  float mean = 0;
  if (bias_columns > 0) {
    each_piece([&](int, const Part& values, const Part&) {
#pragma unroll
      for (int i = 0; i < 8; ++i) mean += values[i];
    });
    mean = across_block(mean, 0.0F, rooms[0], Add()) / static_cast<float>(columns);
  }
  float squares = 0;
  float largest = 0;
  float largest_bias = 0;
  each_piece([&](int piece, const Part& values, const Part& gain) {
    const Part biases(job.bias, piece, bias_columns);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float centred =
          !Normalised || Part::column_of(piece, i / 2) + i % 2 < columns ? values[i] - mean : 0;
      squares += centred * centred;
      largest = fmaxf(largest, fabsf(Normalised ? centred * gain[i] : centred));
      largest_bias = fmaxf(largest_bias, fabsf(biases[i]));
    }
  });
  float factor = 1;
  if (Normalised)
    factor = rsqrtf(across_block(squares, 0.0F, rooms[1], Add()) / static_cast<float>(columns) + job.epsilon);
  float2 scales = {1, 1};
  if (halves.data != nullptr) {
    scales = half_scales(block_max(largest * factor + largest_bias, rooms[2]));
    if (threadIdx.x == 0)
      reinterpret_cast<float*>(static_cast<uint8_t*>(halves.data) + halves.scales_offset())[row] = scales.y;
  }
  uint4* line =
      static_cast<uint4*>(halves.data) + (row & -halves.tile) * pieces + (row & halves.tile - 1) * 8;
  each_piece([&](int piece, const Part& values, const Part& gain) {
    const Part biases(job.bias, piece, bias_columns);
    Numbers<8> y;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      y.at[i] = Normalised ? (values[i] - mean) * factor * gain[i] + biases[i] : values[i];
    if (halves.data != nullptr)
      store_halves(line + piece / 8 * 8 * halves.tile_height() + (piece ^ blockIdx.x) % 8, y.times(scales.x));
#pragma unroll
    for (int pair = 0; pair < 4 && floats != nullptr; ++pair) {
      Numbers<2> two;
      two.at[0] = y.at[2 * pair], two.at[1] = y.at[2 * pair + 1];
      two.put<Whole>(floats + row * columns, Part::column_of(piece, pair), columns);
    }
  });
}

// A block takes `width` neighbouring results, and its threads share the axis.
__global__ void __launch_bounds__(1024)
    reduce_kernel(Reduce function, const float* x, int64_t extent, int64_t inner, int width, float* y) {
  __shared__ float parts[1024];
  release_next();
  await_inputs();
  int64_t outer = blockIdx.x;
  const int64_t column = split_off(outer, blocks_for(inner, width)) * width + threadIdx.x % width;
  const auto combine = [=](float a, float b) { return function == Reduce::max ? fmaxf(a, b) : a + b; };
  float total = function == Reduce::max ? -INFINITY : 0;
  for (int64_t i = threadIdx.x / width; column < inner && i < extent; i += blockDim.x / width) {
    total = combine(total, x[(outer * extent + i) * inner + column]);
  }
  parts[threadIdx.x] = total;
  for (int distance = blockDim.x / 2; distance >= width; distance /= 2) {
    __syncthreads();
    if (threadIdx.x < distance) parts[threadIdx.x] = total = combine(total, parts[threadIdx.x + distance]);
  }
  if (threadIdx.x < width && column < inner)
    y[outer * inner + column] = function == Reduce::mean ? total / static_cast<float>(extent) : total;
}

}  // namespace

void write_rows(const Queue& queue, const Rows& rows, float* floats, const Halves& halves,
                const Order& order) {
  const bool whole = halves.columns % 2 == 0;
  const auto kernel =
      !whole ? (rows.gain != nullptr ? write_rows_kernel<false, true> : write_rows_kernel<false, false>)
      : rows.gain != nullptr ? write_rows_kernel<true, true>
                             : write_rows_kernel<true, false>;
  launch(queue, kernel, dim3(halves.rows),
         std::min<int64_t>(blocks_for(halves.units() * 8, held_pieces * 32) * 32, 1024), 0, rows, floats,
         halves, order);
}

void reduce(const Queue& queue, Reduce function, const float* x, int64_t outer, int64_t extent, int64_t inner,
            float* y) {
  int width = 1;
  while (width < inner && width < 32) width *= 2;
  int threads = 32;
  while (threads < 1024 && threads / width * 8 < extent) threads *= 2;
  launch(queue, reduce_kernel, dim3(outer * blocks_for(inner, width)), threads, 0, function, x, extent, inner,
         width, y);
}

}  // namespace quern::cuda
