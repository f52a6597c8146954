// A row's largest values. A key orders by value and then by place, so no two are equal.
#include "backends/cuda/kernels/launch.cuh"

namespace quern::cuda {
namespace {

using Key = unsigned long long;

constexpr int threads = 1024;
constexpr int keys_for_a_thread = 8;
constexpr int piece_keys = threads * keys_for_a_thread;
constexpr int most_sifted = 256;

__device__ Key key_of(float value, int64_t place) {
  const uint32_t bits = __float_as_uint(value == 0 ? 0.0F : value);
  const uint32_t order = value != value ? 0xFFFFFFFE : value < 0 ? ~bits : bits | 0x80000000;
  return Key{order} << 32 | ~static_cast<uint32_t>(place);
}
__device__ Key key_of(Key key, int64_t /*place*/) { return key; }
__device__ int32_t place_of(Key key) { return static_cast<int32_t>(~static_cast<uint32_t>(key)); }

// A thread for each value of a short row counts the keys above its own.
__global__ void __launch_bounds__(threads)
    ranks_kernel(const float* x, int columns, int count, int32_t* indices) {
  __shared__ Key keys[threads];
  release_next();
  await_inputs();
  const int place = threadIdx.x;
  const Key own = keys[place] = place < columns ? key_of(x[blockIdx.x * int64_t{columns} + place], place) : 0;
  __syncthreads();
  int rank = 0;
#pragma unroll 32
  for (int other = 0; other < blockDim.x; ++other) rank += keys[other] > own;
  if (place < columns && rank < count) indices[blockIdx.x * int64_t{count} + rank] = place;
}

// Each pass finds the largest key below the last one's.
__global__ void __launch_bounds__(threads)
    passes_kernel(const float* x, int64_t columns, int64_t count, int32_t* indices) {
  __shared__ Key rooms[2][32];
  release_next();
  await_inputs();
  Key limit = ~Key{0};
  for (int64_t rank = 0; rank < count; ++rank) {
    Key best = 0;
    for (int64_t i = threadIdx.x; i < columns; i += blockDim.x) {
      if (const Key key = key_of(x[blockIdx.x * columns + i], i); key < limit) best = max(best, key);
    }
    limit = across_block(best, Key{0}, rooms[rank % 2], [](Key a, Key b) { return max(a, b); });
    if (threadIdx.x == 0) indices[blockIdx.x * count + rank] = place_of(limit);
  }
}

// A block leaves the `count` largest of one piece of a row, in order: as keys, or if it is the only piece as
// indices. Key 0 fills what a short piece cannot.
template <class T>
__global__ void __launch_bounds__(threads)
    sift_kernel(const T* x, int64_t columns, int count, Key* keys, int32_t* indices) {
  constexpr int slack = 32;
  __shared__ Key kept[(most_sifted + slack) * keys_for_a_thread];
  __shared__ int kept_count;
  release_next();
  int64_t row = blockIdx.x;
  const int64_t first = split_off(row, blocks_for(columns, piece_keys)) * piece_keys + threadIdx.x;
  if (threadIdx.x == 0) kept_count = 0;
  await_inputs();
  Key own[keys_for_a_thread];
  Key best = 0;
#pragma unroll
  for (int i = 0; i < keys_for_a_thread; ++i) {
    const int64_t place = first + i * threads;
    own[i] = place < columns ? key_of(x[row * columns + place], place) : 0;
    best = max(best, own[i]);
  }
  // A bound that little more than `count` threads reach keeps all that is wanted, and few others.
  Key bound = 0;
  for (int bit = 63, reaching = __syncthreads_count(best != 0); reaching > count + slack; --bit) {
    if (const int fewer = __syncthreads_count(best >= (bound | Key{1} << bit)); fewer >= count)
      bound |= Key{1} << bit, reaching = fewer;
  }
#pragma unroll
  for (const Key key : own) {
    if (key >= bound && key != 0) kept[atomicAdd(&kept_count, 1)] = key;
  }
  __syncthreads();
  // Four threads count the keys above each one.
  for (int start = 0; start < max(kept_count, count); start += threads / 4) {
    const int i = start + threadIdx.x / 4;
    int rank = 0;
    for (int other = threadIdx.x % 4; i < kept_count && other < kept_count; other += 4)
      rank += kept[other] > kept[i];
    rank += __shfl_xor_sync(all_lanes, rank, 1);
    rank += __shfl_xor_sync(all_lanes, rank, 2);
    if (i >= kept_count) rank = i;
    if (threadIdx.x % 4 != 0 || rank >= count) continue;
    const Key key = i < kept_count ? kept[i] : 0;
    if (indices != nullptr) indices[row * count + rank] = place_of(key);
    if (indices == nullptr) keys[blockIdx.x * int64_t{count} + rank] = key;
  }
}

bool sifts(int64_t columns, int64_t count) { return count <= most_sifted && columns > threads; }

template <class T>
void sift(const Queue& queue, const T* x, int64_t rows, int64_t columns, int count, Key* room,
          int32_t* indices) {
  const int64_t pieces = blocks_for(columns, piece_keys);
  launch(queue, sift_kernel<T>, dim3(rows * pieces), threads, 0, x, columns, count, room,
         pieces == 1 ? indices : nullptr);
  if (pieces > 1) sift<Key>(queue, room, rows, pieces * count, count, room + rows * pieces * count, indices);
}

}  // namespace

int64_t top_k_room(int64_t rows, int64_t columns, int64_t count) {
  if (!sifts(columns, count) || columns <= piece_keys) return 0;
  const int64_t keys = blocks_for(columns, piece_keys) * count;
  return 8 * rows * keys + top_k_room(rows, keys, count);
}

void top_k(const Queue& queue, const float* x, int64_t rows, int64_t columns, int64_t count, void* room,
           int32_t* indices) {
  if (sifts(columns, count))
    return sift(queue, x, rows, columns, static_cast<int>(count), static_cast<Key*>(room), indices);
  if (columns > threads)
    return launch(queue, passes_kernel, dim3(rows), threads, 0, x, columns, count, indices);
  launch(queue, ranks_kernel, dim3(rows), 32 * blocks_for(columns, 32), 0, x, static_cast<int>(columns),
         static_cast<int>(count), indices);
}

}  // namespace quern::cuda
