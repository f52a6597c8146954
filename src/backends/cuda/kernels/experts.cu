// What comes before and after expert products.
#include "backends/cuda/kernels/launch.cuh"

namespace quern::cuda {
namespace {

// No row's result depends on its place, so the experts and their rows may come in any order.
__global__ void __launch_bounds__(1024)
    sort_kernel(const int32_t* picks, int count, int experts, int places, int tile, int32_t* order) {
  __shared__ int next[most_sorted_experts];
  __shared__ int taken;
  release_next();
  for (int expert = threadIdx.x; expert < experts; expert += blockDim.x) next[expert] = 0;
  if (threadIdx.x == 0) taken = 0;
  await_inputs();
  for (int place = threadIdx.x; place < places; place += blockDim.x) order[place] = -1;
  __syncthreads();
  for (int row = threadIdx.x; row < count; row += blockDim.x) atomicAdd(&next[picks[row]], 1);
  __syncthreads();
  for (int expert = threadIdx.x; expert < experts; expert += blockDim.x)
    next[expert] = atomicAdd(&taken, (next[expert] + tile - 1) / tile * tile);
  __syncthreads();
  for (int row = threadIdx.x; row < count; row += blockDim.x) order[atomicAdd(&next[picks[row]], 1)] = row;
}

}  // namespace

void sort_by_expert(const Queue& queue, const int32_t* picks, int count, int experts, const Halves& shape,
                    int32_t* order) {
  launch(queue, sort_kernel, dim3(1), 1024, 0, picks, count, experts, static_cast<int>(shape.rows),
         shape.tile, order);
}

// Loads go eight at a time, so that a token waits for memory only twice.
void mix_experts(const Queue& queue, const Mix& job) {
  for_each(queue, job.tokens * job.columns, [=] __device__(int64_t place) {
    int64_t token = place;
    const int64_t column = split_off(token, job.columns);
    const float residual = job.residual != nullptr ? job.residual[place] : 0;
    float highest = -INFINITY, total = 0, sum = 0;
    for (int64_t first = 0; first < job.count; first += 8) {
      float logits[8], values[8];
      float top = highest;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int64_t row = token * job.count + min(first + i, job.count - 1);
        values[i] = job.x[row * job.columns + column];
        logits[i] = job.logits[token * job.experts + job.picks[row]];
        top = fmaxf(top, logits[i]);
      }
      const float fade = expf(highest - top);
      sum *= fade, total *= fade, highest = top;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float weight = expf(logits[i] - top);
        if (first + i < job.count) sum += weight * values[i], total += weight;
      }
    }
    job.y[place] = sum / total + residual;
  });
}

}  // namespace quern::cuda
