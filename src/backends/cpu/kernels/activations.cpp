#include "backends/cpu/kernels/activations.h"

#include <functional>

namespace quern::cpu {

int64_t quantised_bytes(int64_t rows, int64_t columns) {
  return round_up(rows, token_tile) * (columns / block_columns) *
         static_cast<int64_t>(sizeof(ActivationBlock));
}

// Outside the loops over blocks, each lane is one block.
void Writer::quantise() {
  const int count = std::exchange(waiting_, 0);

  // Compared as integers, a NaN is the largest magnitude: it reaches the scale and is not lost.
  const auto larger = [](I32 a, I32 b) { return a > b ? a : b; };
  I32 magnitudes[lanes];
  for (int block = 0; block < lanes; ++block) {
    magnitudes[block] = I32{};
    if (block >= count) continue;
    QUERN_UNROLL
    for (const F32 part : floats_[block].vectors) {
      magnitudes[block] = larger(magnitudes[block], as<I32>(part) & 0x7FFFFFFF);
    }
  }
  const auto largest = as<F32>(across_each(magnitudes, larger));
  const F32 fine_inverse = 127.0F / max(largest, splat(1e-36F));
  const F32 coarse_inverse = fine_inverse * (125.0F / 127);

  // The largest value becomes 127 or 125, whichever rounds the block better. That takes 4% off the error.
  F32 advantages[lanes];
  for (int block = 0; block < lanes; ++block) {
    advantages[block] = F32{};
    if (block >= count) continue;
    QUERN_UNROLL
    for (const F32 part : floats_[block].vectors) {
      const auto error = [](F32 scaled) { return scaled - (scaled + 0x1.8p23F - 0x1.8p23F); };
      const F32 fine = error(part * fine_inverse[block]);
      const F32 coarse = error(part * coarse_inverse[block]) * (127.0F / 125);
      advantages[block] = fma(fine - coarse, fine + coarse, advantages[block]);
    }
  }
  const auto is_coarse = across_each(advantages, std::plus()) > 0;
  const F32 inverse = is_coarse ? coarse_inverse : fine_inverse;
  const F32 scale = largest * (is_coarse ? splat(1.0F / 125) : splat(1.0F / 127));

  U32 sums[lanes];  // the first half's in the low 16 bits, and the whole's in the high
  for (int block = 0; block < lanes; ++block) {
    sums[block] = U32{};
    if (block >= count) continue;
    QUERN_UNROLL
    for (int part = 0; part < Floats::count; ++part) {
      const I32 codes = round_to_int(floats_[block][part] * inverse[block]);
      sums[block] += (as<U32>(codes) << 16) + (part < Floats::count / 2 ? as<U32>(codes) : U32{});
      store_i8(&targets_[block]->codes[part * lanes], codes);
    }
  }
  const U32 both = across_each(sums, std::plus());
  const I32 first_half = as<I32>(both << 16) >> 16;
  const I32 whole = as<I32>(both - as<U32>(first_half)) >> 16;
  const F32 scaled_sum = scale * to_float(whole);
  for (int block = 0; block < count; ++block) {
    ActivationBlock& target = *targets_[block];
    target.scale = scale[block];
    target.scaled_sum = scaled_sum[block];
    target.negated_sum = -whole[block];
    target.negated_first_half = -first_half[block];
  }
}

}  // namespace quern::cpu
