// The 8-bit form of activations that integer products read, and how kernels write their results.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/simd.h"

namespace quern::cpu {

inline constexpr int block_columns = 32;
// A product works through this many blocks of a weight at a time: unpacked, they stay in the first-level
// cache.
inline constexpr int64_t chunk_blocks = 16;

// The sums let a product correct for its weights' zero point or minimum once per block.
struct ActivationBlock {
  int8_t codes[block_columns];  // -127 to 127
  float scale;                  // not an F16: activations can be huge
  float scaled_sum;
  int32_t negated_sum;
  int32_t negated_first_half;
};

// Blocks lie in the order in which a product reads them: by chunk, then tile of rows, then block, then row.
inline ActivationBlock* block_at(const Activations& x, int64_t row, int64_t block) {
  if (x.rows == 1) return x.blocks + block;
  const int64_t chunk_start = block - block % chunk_blocks;
  const int64_t chunk_size = std::min(chunk_blocks, x.columns / block_columns - chunk_start);
  return x.blocks + chunk_start * round_up(x.rows, token_tile) + (row - row % token_tile) * chunk_size +
         (block - chunk_start) * token_tile + row % token_tile;
}

// One block's worth of floats.
struct Floats {
  static constexpr int count = block_columns / lanes;
  F32 vectors[count];

  F32& operator[](int index) { return vectors[index]; }
  F32 operator[](int index) const { return vectors[index]; }
};

// Writes results in each form that the output has. Blocks are quantised in batches, which share the work
// across lanes, so the last are written only when this goes.
class Writer {
 public:
  explicit Writer(const Activations& output) : output_(output) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    if (waiting_ > 0) quantise();
  }

  // `count` columns, or a whole block if that is less.
  QUERN_INLINE void write(int64_t row, int64_t column, int64_t count, const Floats& x) {
    if (output_.values != nullptr) {
      float* target = output_.values + row * output_.columns + column;
      QUERN_UNROLL
      for (int part = 0; part < Floats::count; ++part) {
        if (count > part * lanes) store_some(target + part * lanes, count - part * lanes, x[part]);
      }
    }
    if (output_.blocks != nullptr) {
      QUERN_UNROLL
      for (int part = 0; part < Floats::count; ++part) floats_[waiting_][part] = x[part];
      targets_[waiting_] = block_at(output_, row, column / block_columns);
      prefetch(targets_[waiting_], 0);
      if (++waiting_ == lanes) quantise();
    }
  }

  // `count` columns from `first`. make(offset, left) gives a vector of them; `left` remain from that offset.
  QUERN_INLINE void write_each(int64_t row, int64_t first, int64_t count, auto make) {
    for (int64_t done = 0; done < count; done += block_columns) {
      Floats x;
      QUERN_UNROLL
      for (int part = 0; part < Floats::count; ++part) {
        const int64_t offset = done + part * lanes;
        x[part] = offset < count ? make(offset, count - offset) : F32{};
      }
      write(row, first + done, count - done, x);
    }
  }

 private:
  void quantise();

  Floats floats_[lanes];
  ActivationBlock* targets_[lanes];
  Activations output_;
  int waiting_ = 0;
};

}  // namespace quern::cpu
