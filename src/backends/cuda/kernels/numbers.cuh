// Neighbouring floats of a row, which move in one instruction where the row's length allows.
#pragma once

#include "backends/cuda/kernels/launch.cuh"

namespace quern::cuda {

template <int Count>
struct alignas(Count >= 4 ? 16 : 4 * Count) Numbers {
  float at[Count];

  Numbers() = default;
  __device__ explicit Numbers(float all) {
#pragma unroll
    for (float& number : at) number = all;
  }
  // For paths that can afford to choose as they go.
  __device__ Numbers(const float* row, int64_t first, int64_t columns) {
    *this = columns % Count == 0 ? of<true>(row, first, columns) : of<false>(row, first, columns);
  }

  // `first` is a multiple of Count, and so is the length of `Whole` rows. Past a row's end come zeros.
  // Several of these stay in flight together, which a branch between the two ways would prevent.
  template <bool Whole, class Index>
  __device__ static Numbers of(const float* row, Index first, Index columns) {
    Numbers found(0);
    if constexpr (Whole) {
      if (first < columns) found = *reinterpret_cast<const Numbers*>(row + first);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (first + i < columns) found.at[i] = row[first + i];
      }
    }
    return found;
  }

  __device__ void store(float* row, int64_t first, int64_t columns) const {
    columns % Count == 0 ? put<true>(row, first, columns) : put<false>(row, first, columns);
  }

  template <bool Whole, class Index>
  __device__ void put(float* row, Index first, Index columns) const {
    if constexpr (Whole) {
      if (first < columns) *reinterpret_cast<Numbers*>(row + first) = *this;
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (first + i < columns) row[first + i] = at[i];
      }
    }
  }

  __device__ void add(const Numbers& other, float factor = 1) {
#pragma unroll
    for (int i = 0; i < Count; ++i) at[i] += other.at[i] * factor;
  }

  __device__ Numbers times(float factor) const {
    Numbers product;
#pragma unroll
    for (int i = 0; i < Count; ++i) product.at[i] = at[i] * factor;
    return product;
  }
};

__device__ inline uint32_t bits_of(half2 pair) { return *reinterpret_cast<uint32_t*>(&pair); }
__device__ inline half2 halves_of(uint32_t bits) { return *reinterpret_cast<half2*>(&bits); }
__device__ inline uint32_t rounded(float first, float second) {
  return bits_of(__floats2half2_rn(first, second));
}

template <int Count>
__device__ void store_halves(void* target, const Numbers<Count>& numbers) {
  struct alignas(2 * Count) {
    uint32_t pairs[Count / 2];
  } halves;
#pragma unroll
  for (int i = 0; i < Count / 2; ++i) halves.pairs[i] = rounded(numbers.at[2 * i], numbers.at[2 * i + 1]);
  *static_cast<decltype(halves)*>(target) = halves;
}

// Two powers of two: the first takes `largest` to between 2^14 and 2^15, and the second takes it back.
__device__ inline float2 half_scales(float largest) {
  const int exponent = min(max(static_cast<int>(__float_as_uint(largest) >> 23), 32), 254);
  return {__uint_as_float((268 - exponent) << 23), __uint_as_float((exponent - 14) << 23)};
}

}  // namespace quern::cuda
