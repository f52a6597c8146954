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

QUERN_INLINE void quantise(const Floats& x, ActivationBlock& block) {
  // Compared as integers, a NaN is the largest magnitude: it reaches the scale and is not lost.
  const auto larger = [](I32 a, I32 b) { return a > b ? a : b; };
  I32 magnitude = {};
  QUERN_UNROLL
  for (const F32 part : x.vectors) magnitude = larger(magnitude, as<I32>(part) & 0x7FFFFFFF);
  const float largest = as<F32>(across_lanes(magnitude, larger))[0];
  const F32 unit = splat(1 / std::max(largest, 1e-36F));

  // The largest value becomes 127 or 125, whichever rounds the block better. That takes 3% off the error.
  F32 advantage = {};
  QUERN_UNROLL
  for (const F32 part : x.vectors) {
    const auto error = [&](float top) {
      const F32 scaled = part * (unit * top);
      return scaled - (scaled + 0x1.8p23F - 0x1.8p23F);
    };
    const F32 fine = error(127);
    const F32 coarse = error(125) * (127.0F / 125);
    advantage = fma(fine - coarse, fine + coarse, advantage);
  }
  const auto is_coarse = sum_of_lanes(advantage) > 0;
  const F32 inverse = unit * (is_coarse ? splat(125.0F) : splat(127.0F));

  U32 sums = {};  // the first half's in the low 16 bits, and the whole's in the high
  QUERN_UNROLL
  for (int part = 0; part < Floats::count; ++part) {
    const I32 codes = round_to_int(x[part] * inverse);
    store_i8(&block.codes[part * lanes], codes);
    sums += (as<U32>(codes) << 16) + (part < Floats::count / 2 ? as<U32>(codes) : U32{});
  }
  const uint32_t both = sum_of_lanes(sums)[0];
  const auto first_half = static_cast<int16_t>(both);
  const auto whole = static_cast<int16_t>((both - first_half) >> 16);
  block.scale = largest * (is_coarse ? splat(1.0F / 125) : splat(1.0F / 127))[0];
  block.scaled_sum = block.scale * static_cast<float>(whole);
  block.negated_sum = -whole;
  block.negated_first_half = -first_half;
}

// Writes `count` columns, or a whole block if that is more, in each form that the output has.
QUERN_INLINE void write(const Activations& output, int64_t row, int64_t column, int64_t count,
                        const Floats& x) {
  if (output.values != nullptr) {
    float* target = output.values + row * output.columns + column;
    QUERN_UNROLL
    for (int part = 0; part < Floats::count; ++part) {
      if (count > part * lanes) store_some(target + part * lanes, count - part * lanes, x[part]);
    }
  }
  if (output.blocks != nullptr) quantise(x, *block_at(output, row, column / block_columns));
}

// Writes `count` columns from `first`. make(offset, left) gives those at an offset; `left` are left from
// there.
QUERN_INLINE void write_each(const Activations& output, int64_t row, int64_t first, int64_t count,
                             auto make) {
  for (int64_t done = 0; done < count; done += block_columns) {
    Floats x;
    QUERN_UNROLL
    for (int part = 0; part < Floats::count; ++part) {
      const int64_t offset = done + part * lanes;
      x[part] = offset < count ? make(offset, count - offset) : F32{};
    }
    write(output, row, first + done, count - done, x);
  }
}

}  // namespace quern::cpu
