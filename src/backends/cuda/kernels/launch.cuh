// Starting kernels, and what nearly all of them need.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "backends/cuda/kernels.h"

namespace quern::cuda {

static_assert(__cplusplus >= 202002L);

constexpr unsigned all_lanes = 0xFFFFFFFF;

constexpr int64_t blocks_for(int64_t count, int64_t each) { return (count + each - 1) / each; }

// A failure stays with the thread as CUDA's last error, which the caller checks after its launches.
template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), dim3 blocks, int threads, size_t shared_bytes,
            const Arguments&... arguments) {
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return;
  // The limit is the kernel's, not the launch's, and other threads launch it too.
  if (shared_bytes > 40 << 10)
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, queue.shared_bytes);
  // Kernels can share a multiprocessor only if they agree on how much of its cache is shared memory.
  if (queue.overlaps)
    cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                         cudaSharedmemCarveoutMaxShared);
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {blocks,       dim3(threads), shared_bytes,
                                     queue.stream, &overlap,      queue.overlaps ? 1U : 0U};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Lets the next kernel start. It then waits in await_inputs() until this one has ended.
__device__ inline void release_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Before this, a kernel may touch nothing but weights.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <class Work>
__global__ void __launch_bounds__(256) each_kernel(int64_t count, Work work) {
  release_next();
  await_inputs();
  for (int64_t i = blockIdx.x * int64_t{256} + threadIdx.x; i < count; i += gridDim.x * int64_t{256}) work(i);
}

// A thread calls work(i), for each i below `count`.
template <class Work>
void for_each(const Queue& queue, int64_t count, Work work) {
  launch(queue, each_kernel<Work>,
         dim3(std::min<int64_t>(blocks_for(count, 256), 64 * queue.multiprocessors)), 256, 0, count, work);
}

// Takes the remainder off `value`, and returns it. Division in 64 bits is several times slower.
__device__ inline int64_t split_off(int64_t& value, int64_t divisor) {
  const int64_t quotient = ((value | divisor) >> 32) == 0
                               ? static_cast<uint32_t>(value) / static_cast<uint32_t>(divisor)
                               : value / divisor;
  const int64_t remainder = value - quotient * divisor;
  value = quotient;
  return remainder;
}

template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  return value;
}

// Of the four lanes that share a row of a tensor core's sums.
template <class Combine>
__device__ float across_quad(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(all_lanes, value, 1));
  return combine(value, __shfl_xor_sync(all_lanes, value, 2));
}

// Of numbers that are not negative.
__device__ inline float warp_max(float value) {
#if __CUDA_ARCH__ >= 800
  return __uint_as_float(__reduce_max_sync(all_lanes, __float_as_uint(value)));
#else
  return across_warp(value, [](float a, float b) { return fmaxf(a, b); });
#endif
}

// In every thread. `room` holds a value for each warp, and may not be used again before the next barrier.
template <class T, class Combine>
__device__ T across_block(T value, T neutral, T* room, Combine combine) {
  value = across_warp(value, combine);
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = value;
  __syncthreads();
  return across_warp(threadIdx.x % 32 < blockDim.x / 32 ? room[threadIdx.x % 32] : neutral, combine);
}

__device__ inline float block_max(float value, float* room) {
  value = warp_max(value);
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_max(threadIdx.x % 32 < blockDim.x / 32 ? room[threadIdx.x % 32] : 0);
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Has every one of `blocks` blocks now stored its part of a sum? True in the last, which must merge them.
__device__ inline bool is_last_to_arrive(int* counter, int blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    int before = 0;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(blocks - 1)
                 : "memory");
    last = before == blocks - 1;
  }
  return __syncthreads_or(last);
}

}  // namespace quern::cuda
