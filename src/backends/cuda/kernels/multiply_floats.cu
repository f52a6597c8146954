// F32 weights times F32 rows. Tensor cores would round both.
#include "backends/cuda/kernels/finish.cuh"

namespace quern::cuda {
namespace {

constexpr int side = 64;
constexpr int depth = 16;

template <int Count>
__device__ void finish(const Product& product, int64_t row, int64_t column, Numbers<Count> sums) {
  Ending<Count, false> ending(column);
  ending.fetch(product.epilogue, row, product.weight.rows);
  ending.apply(product.epilogue, sums);
  sums.store(product.y + row * product.weight.rows, column, product.weight.rows);
}

// A block for each result. A router is all waiting, so its weights are fetched before its input exists.
__global__ void __launch_bounds__(256) dots_kernel(const __grid_constant__ Products job, const float* x) {
  constexpr int held = 8;
  __shared__ float room[32];
  release_next();
  const Product& product = job.each[0];
  int64_t row = blockIdx.x;
  const int64_t column = split_off(row, product.weight.rows);
  const int64_t length = product.weight.columns;
  const float* weights = reinterpret_cast<const float*>(product.weight.data) + column * length;
  if (job.experts != nullptr) await_inputs(), weights += job.experts[row] * product.weight.rows * length;
  float first[held];
#pragma unroll
  for (int i = 0; i < held; ++i)
    first[i] = threadIdx.x + i * blockDim.x < length ? weights[threadIdx.x + i * blockDim.x] : 0;
  await_inputs();
  x += row / job.sharers * length;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < held; ++i)
    sum += threadIdx.x + i * blockDim.x < length ? x[threadIdx.x + i * blockDim.x] * first[i] : 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x + held * blockDim.x; i < length; i += blockDim.x) sum += x[i] * weights[i];
  sum = across_block(sum, 0.0F, room, Add());
  if (threadIdx.x == 0) finish(product, row, column, Numbers<1>(sum));
}

// A block for each 64 x 64 results, and a thread for 4 x 4 of them.
__global__ void __launch_bounds__(256) squares_kernel(const __grid_constant__ Products job, const float* x) {
  __shared__ __align__(16) float pieces[2][depth][side + 4];
  release_next();
  await_inputs();
  const Product& product = job.each[0];
  int64_t block = blockIdx.x;
  const int64_t first_column = split_off(block, blocks_for(product.weight.rows, side)) * side;
  const int64_t first_row = block * side;
  const int64_t length = product.weight.columns;
  float next[2][4];
  const auto fetch = [&](int64_t first) {
    const int64_t k = first + threadIdx.x % depth;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int line = threadIdx.x / depth + 16 * i;
      next[0][i] = k < length && first_row + line < job.tokens ? x[(first_row + line) * length + k] : 0;
      next[1][i] =
          k < length && first_column + line < product.weight.rows
              ? reinterpret_cast<const float*>(product.weight.data)[(first_column + line) * length + k]
              : 0;
    }
  };
  Numbers<4> sums[4] = {};
  fetch(0);
  for (int64_t first = 0; first < length; first += depth) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i)
      pieces[i / 4][threadIdx.x % depth][threadIdx.x / depth + i % 4 * 16] = next[i / 4][i % 4];
    __syncthreads();
    fetch(first + depth);
#pragma unroll
    for (int k = 0; k < depth; ++k) {
      const auto inputs = reinterpret_cast<const Numbers<4>*>(pieces[0][k])[threadIdx.x / 16];
      const auto weights = reinterpret_cast<const Numbers<4>*>(pieces[1][k])[threadIdx.x % 16];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i].add(weights, inputs.at[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int64_t row = first_row + threadIdx.x / 16 * 4 + i;
    if (row < job.tokens) finish(product, row, first_column + threadIdx.x % 16 * 4, sums[i]);
  }
}

}  // namespace

void multiply_floats(const Queue& queue, const Products& job, const float* x) {
  const int64_t outputs = job.each[0].weight.rows;
  if (job.experts != nullptr || job.tokens <= 8) {
    const int64_t warps = std::min<int64_t>(blocks_for(job.each[0].weight.columns, 256), 8);
    return launch(queue, dots_kernel, dim3(job.tokens * outputs), 32 * warps, 0, job, x);
  }
  launch(queue, squares_kernel, dim3(blocks_for(job.tokens, side) * blocks_for(outputs, side)), 256, 0, job,
         x);
}

}  // namespace quern::cuda
