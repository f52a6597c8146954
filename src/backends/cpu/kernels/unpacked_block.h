// The forms that codes take for each kind of dot product, and 32 columns of a panel unpacked to them.
#pragma once

#include "backends/cpu/kernels/panel.h"

namespace quern::cpu {

inline constexpr int steps_per_block = block_columns / 4;

// A pair dot multiplies signed codes in two parts: magnitudes and signs, or low and high nibbles.
constexpr bool in_parts(Arithmetic arithmetic) { return has_pair_dot && arithmetic.code_bits == 8; }
constexpr bool by_nibbles(Arithmetic arithmetic) { return in_parts(arithmetic) && QUERN_SPLITS_BYTES; }
constexpr bool by_signs(Arithmetic arithmetic) { return in_parts(arithmetic) && !QUERN_SPLITS_BYTES; }

// With no other row to share the splitting of signed codes, it is less work to split the input by its signs.
constexpr Arithmetic for_one_row(Arithmetic arithmetic) {
  if (by_nibbles(arithmetic)) arithmetic.zero = 0;
  return arithmetic;
}
constexpr bool splits_input(Arithmetic arithmetic) { return by_nibbles(arithmetic) && arithmetic.zero == 0; }

// Sums are the same with any zero point, so formats are unpacked to a few, and share those kernels.
constexpr Arithmetic for_many_rows(Arithmetic arithmetic) {
  arithmetic.code_bits = std::max(arithmetic.code_bits, 4);
  if (QUERN_HAS_SIGNED_DOT) {
    arithmetic.zero = 0;
    if (QUERN_SIGNED_DOT_IS_WIDE) arithmetic.code_bits = 8;
    return arithmetic;
  }
  if (!arithmetic.has_minimum && !by_signs(arithmetic)) arithmetic.zero = 1 << (arithmetic.code_bits - 1);
  return arithmetic;
}

template <Arithmetic A>
struct UnpackedBlock {
  U32 all_codes[steps_per_block][in_parts(A) ? 2 : 1]
               [panel_vectors];                                   // the second are magnitudes or high nibbles
  F32 factors[A.groups()][A.has_minimum ? 2 : 1][panel_vectors];  // scales, and minimums

  QUERN_INLINE U32 codes(int step, int side) const { return all_codes[step][0][side]; }
  QUERN_INLINE U32 unsigned_codes(int step, int side) const {
    return all_codes[step][by_signs(A) ? 1 : 0][side];
  }
  QUERN_INLINE U32 nibbles(int step, int high, int side) const { return all_codes[step][high][side]; }
  QUERN_INLINE F32 scale(int group, int side) const { return factors[group][0][side]; }
  QUERN_INLINE F32 minimum(int group, int side) const { return factors[group][1][side]; }
};

}  // namespace quern::cpu
