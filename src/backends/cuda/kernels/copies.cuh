// Ways to move bytes while the thread does something else.
#pragma once

#include "backends/cuda/kernels/launch.cuh"

// Instructions that only sm_90a has. Kernels that use them are never started elsewhere.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define QUERN_HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define QUERN_HOPPER(...)
#endif

namespace quern::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool is_hopper_code = true;
#else
constexpr bool is_hopper_code = false;
#endif

// What each of two blocks on one of its multiprocessors can have.
constexpr int half_of_shared_memory = 113 << 10;

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// By a whole warp. Both are multiples of 16.
__device__ inline void prefetch(const void* address, int bytes) {
  const int lane = threadIdx.x % 32;
  if constexpr (is_hopper_code) {
    if (lane == 0) QUERN_HOPPER("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
  } else {
    for (int at = 32 * lane; at < bytes; at += 32 * 32) prefetch(static_cast<const uint8_t*>(address) + at);
  }
}

// 16 bytes to shared memory, or zeros. They have arrived once await_copies() has passed their batch.
__device__ inline void start_copy(void* target, const void* source, bool real = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
               "r"(real ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(target) = real ? *static_cast<const uint4*>(source) : uint4{};
#endif
}

__device__ inline void end_batch() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int BatchesLeft>
__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(BatchesLeft) : "memory");
#endif
}

// Lets the copy engine and warpgroups' products see what this thread has written to shared memory.
__device__ inline void publish_shared() { QUERN_HOPPER("fence.proxy.async.shared::cta;" :: : "memory"); }

// Bytes that are read once should be the first to leave the second-level cache.
__device__ inline uint64_t cache_policy(bool read_once) {
  uint64_t once = 0;
  uint64_t often = 0;
  QUERN_HOPPER("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(once));
  QUERN_HOPPER("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(often));
  return read_once ? once : often;
}

// Tells of the copy engine's deliveries to one place in shared memory, which alternate in parity.
class Delivery {
 public:
  // By one thread, which then calls publish_shared(). Each delivery has so many starts.
  __device__ void prepare([[maybe_unused]] int starts = 1) {
    QUERN_HOPPER("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier_)),
                 "r"(starts) : "memory");
  }

  // By one thread.
  __device__ void start([[maybe_unused]] void* target, [[maybe_unused]] const void* source,
                        [[maybe_unused]] int bytes, [[maybe_unused]] uint64_t policy) {
    QUERN_HOPPER(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%1], [%2], %3, "
        "[%0], %4;" ::"r"(shared_address(&barrier_)),
        "r"(shared_address(target)), "l"(source), "r"(bytes), "l"(policy) : "memory");
  }

  __device__ void await([[maybe_unused]] int parity) {
    QUERN_HOPPER(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again;}" ::"r"(shared_address(&barrier_)),
        "r"(parity) : "memory");
  }

 private:
  uint64_t barrier_;
};

// A place in a ring of buffers, and the parity of the delivery that is due there.
struct Turn {
  int slot = 0;
  int parity = 0;

  __device__ void advance(int slots) {
    if (++slot == slots) slot = 0, parity ^= 1;
  }
};

}  // namespace quern::cuda
