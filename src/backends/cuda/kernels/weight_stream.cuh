// One warp's chunks of weights, fetched well ahead of their use.
#pragma once

#include "backends/cuda/kernels/copies.cuh"

namespace quern::cuda {

// Chunks that follow each other through whole tiles, and may go on in a second matrix.
struct Chunks {
  const uint8_t* next;
  int count;
  int chunk_bytes;
  int tile_bytes;
  int left_in_tile;                    // bytes; a tile's last chunk may be short
  const uint8_t* first_end = nullptr;  // where they jump to `second`
  const uint8_t* second = nullptr;

  // Returns the size of the chunk that was next.
  __device__ int pass() {
    const int bytes = min(chunk_bytes, left_in_tile);
    left_in_tile = left_in_tile == bytes ? tile_bytes : left_in_tile - bytes;
    next = next + bytes == first_end ? second : next + bytes;
    --count;
    return bytes;
  }
};

// A warp's own part of shared memory.
struct Ring {
  static constexpr int most_slots = 8;

  uint8_t* bytes;
  Delivery* deliveries;
  int slots;
  uint64_t policy;
};

// The copy engine brings chunks into a ring. Without one, they are read where they lie, once the second-level
// cache has been asked for them.
template <bool Bulk>
class WeightStream {
 public:
  __device__ WeightStream(const Chunks& chunks, const Ring& ring)
      : ahead_(chunks), now_(chunks), ring_(ring) {
    if constexpr (Bulk) {
      if (threadIdx.x % 32 == 0 && chunks.count > 0) {
        for (int slot = 0; slot < ring.slots; ++slot) ring.deliveries[slot].prepare();
        publish_shared();
      }
      __syncwarp();
    }
    for (int slot = 0; slot < ring.slots; ++slot) fetch(slot);
  }

  __device__ const uint8_t* await() const {
    if constexpr (!Bulk) return now_.next;
    ring_.deliveries[turn_.slot].await(turn_.parity);
    return ring_.bytes + turn_.slot * ahead_.chunk_bytes;
  }

  // Once the chunk has been used.
  __device__ void release() {
    if constexpr (Bulk) __syncwarp();
    fetch(turn_.slot);
    turn_.advance(ring_.slots);
    now_.pass();
  }

 private:
  __device__ void fetch(int slot) {
    if (ahead_.count <= 0) return;
    const uint8_t* source = ahead_.next;
    const int bytes = ahead_.pass();
    if constexpr (Bulk) {
      if (threadIdx.x % 32 == 0)
        ring_.deliveries[slot].start(ring_.bytes + slot * ahead_.chunk_bytes, source, bytes, ring_.policy);
    } else {
      prefetch(source, bytes);
    }
  }

  Chunks ahead_, now_;
  Ring ring_;
  Turn turn_;
};

}  // namespace quern::cuda
