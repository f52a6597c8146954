// The warp-wide instructions that products and attention share. Lane 4g + t holds rows g and g + 8 of A and
// of the sums, and column g of B.
#pragma once

#include "backends/cuda/kernels/copies.cuh"
#include "backends/cuda/kernels/numbers.cuh"

namespace quern::cuda {

// sums[16, 8] += a[16, 16] x b[16, 8]
__device__ inline void multiply_add(float* sums, const uint32_t* a, uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

// Four 8 x 8 matrices. Lane 8m + r names row r of matrix m.
template <bool Transposed = false>
__device__ inline uint4 load_matrices(const void* row) {
  uint4 m;
  if constexpr (Transposed) {  // NOLINT(bugprone-branch-clone): it does not read the instructions
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  }
  return m;
}

__device__ inline uint32_t transposed(uint32_t matrix) {
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

// Products by a warpgroup: four warps, each of which holds 16 rows of A and of the sums as above. B stays in
// shared memory.

// B as lines of 128 bytes, in which piece p of line l lies in place p ^ l % 8.
__device__ inline uint64_t in_swizzled_lines(const void* b) {
  return shared_address(b) >> 4 | uint64_t{1024 >> 4} << 16 | uint64_t{1024 >> 4} << 32 | uint64_t{1} << 62;
}

__device__ inline void begin_products() { QUERN_HOPPER("wgmma.fence.sync.aligned;" :: : "memory"); }
__device__ inline void end_products() { QUERN_HOPPER("wgmma.commit_group.sync.aligned;" :: : "memory"); }
template <int BatchesLeft>
__device__ void await_products() {
  QUERN_HOPPER("wgmma.wait_group.sync.aligned %0;" ::"n"(BatchesLeft) : "memory");
}

// The compiler does not know that sums change after their products start, so their uses are tied to this.
template <int Count>
__device__ void settle(float (&sums)[Count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// clang-format off
#define QUERN_4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define QUERN_16(i) QUERN_4(i), QUERN_4((i) + 4), QUERN_4((i) + 8), QUERN_4((i) + 12)
#define QUERN_OPERANDS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{Transposed})
#define QUERN_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define QUERN_FIRST_32 QUERN_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"

// Starts d[64, 2 Count] += a[64, 16] x b[16, 2 Count]. B's lines run along the sum, unless it is transposed.
template <bool Transposed = false, int Count>
__device__ void start_multiply_add([[maybe_unused]] float (&d)[Count], [[maybe_unused]] const uint32_t* a,
                                   [[maybe_unused]] uint64_t b) {
  if constexpr (Count == 16) {
    QUERN_HOPPER("wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {" QUERN_FIRST_16 "}, "
                 "{%16,%17,%18,%19}, %20, 1, 1, 1, %21;" : QUERN_16(0) : QUERN_OPERANDS);
  } else if constexpr (Count == 32) {
    QUERN_HOPPER("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" QUERN_FIRST_32 "}, "
                 "{%32,%33,%34,%35}, %36, 1, 1, 1, %37;" : QUERN_16(0), QUERN_16(16) : QUERN_OPERANDS);
  } else {
    static_assert(Count == 64);
    QUERN_HOPPER("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" QUERN_FIRST_32
                 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
                 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, "
                 "{%64,%65,%66,%67}, %68, 1, 1, 1, %69;"
                 : QUERN_16(0), QUERN_16(16), QUERN_16(32), QUERN_16(48) : QUERN_OPERANDS);
  }
}
// clang-format on

}  // namespace quern::cuda
