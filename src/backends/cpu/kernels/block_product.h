// 32 columns of a panel, packed or unpacked, times a few rows of input.
#pragma once

#include "backends/cpu/kernels/signed_products.h"
#include "backends/cpu/kernels/unpacked_block.h"

namespace quern::cpu {

QUERN_INLINE I32 four_codes(const ActivationBlock& x, int step) {
  return splat(load_unaligned<int32_t>(&x.codes[4 * step]));
}

// The same rows' blocks, four blocks on.
template <int Tokens>
QUERN_INLINE void prefetch_input(const ActivationBlock* x) {
  QUERN_UNROLL
  for (int line = 0; line < Tokens * int{sizeof *x}; line += cache_line)
    prefetch(x, 4 * token_tile * int{sizeof *x} + line);
}

// Adds the products of the codes of `Steps` steps from `first`.
template <Arithmetic A, int Tokens, int Steps>
QUERN_INLINE void add_products(const auto& weights, const ActivationBlock* x, int first,
                               I32 (&sums)[Tokens][panel_vectors]) {
#if QUERN_HAS_WIDE_DOT
  QUERN_UNROLL
  for (int step = first; step < first + Steps; ++step) {
    const U32 left = weights.codes(step, 0);
    const U32 right = weights.codes(step, 1);
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      sums[token][0] = wide_dot(sums[token][0], left, four_codes(x[token], step));
      sums[token][1] = wide_dot(sums[token][1], right, four_codes(x[token], step));
    }
  }
#elif QUERN_HAS_SIGNED_DOT
  add_signed_products<A, Tokens, Steps>(weights, x, first, sums);
#elif QUERN_SPLITS_BYTES
  if constexpr (splits_input(A)) {
    QUERN_UNROLL
    for (int step = first; step < first + Steps; ++step) {
      const auto [positive, negative] = split_by_sign(four_codes(x[0], step));
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        const auto codes = as<I32>(weights.codes(step, side));
        sums[0][side] += add_pairs(pair_dot(positive, codes) - pair_dot(negative, codes));
        QUERN_KEEP_IN_REGISTER(sums[0][side]);
      }
    }
    return;
  }
  // As below, but in the order that needs the fewest registers: a browser's compiler keeps it.
  constexpr int parts = by_nibbles(A) ? 2 : 1;
  constexpr int depth = std::clamp(128 >> A.code_bits / parts, 1, Steps);
  QUERN_UNROLL
  for (int run = first; run < first + Steps; run += depth) {
    I16 narrow[Tokens][panel_vectors][parts] = {};
    QUERN_UNROLL
    for (int step = run; step < run + depth; ++step) {
      I32 inputs[Tokens];
      QUERN_UNROLL
      for (int token = 0; token < Tokens; ++token) inputs[token] = four_codes(x[token], step);
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        QUERN_UNROLL
        for (int part = 0; part < parts; ++part) {
          const U32 codes = by_nibbles(A) ? weights.nibbles(step, part, side) : weights.codes(step, side);
          QUERN_UNROLL
          for (int token = 0; token < Tokens; ++token) {
            I16& pairs = narrow[token][side][part];
            pairs += pair_dot(codes, inputs[token]);
            QUERN_KEEP_IN_REGISTER(pairs);
            if (step + 1 < run + depth) continue;
            sums[token][side] += add_pairs(pairs, part == 0 ? 1 : 16);
            QUERN_KEEP_IN_REGISTER(sums[token][side]);
          }
        }
      }
    }
  }
#else
  // Activations are -127..127, so 16 bits hold eight pair sums of 4-bit codes, four of 5-bit, two of 6-bit.
  constexpr int depth = std::clamp(128 >> A.code_bits, 1, Steps);
  QUERN_UNROLL
  for (int run = first; run < first + Steps; run += depth) {
    I16 narrow[Tokens][panel_vectors] = {};
    QUERN_UNROLL
    for (int step = run; step < run + depth; ++step) {
      const U32 codes[] = {weights.codes(step, 0), weights.codes(step, 1)};
      const U32 unsigned_codes[] = {weights.unsigned_codes(step, 0), weights.unsigned_codes(step, 1)};
      QUERN_UNROLL
      for (int token = 0; token < Tokens; ++token) {
        QUERN_UNROLL
        for (int side = 0; side < panel_vectors; ++side) {
          const I32 input = four_codes(x[token], step);
          narrow[token][side] +=
              pair_dot(unsigned_codes[side], by_signs(A) ? times_signs(input, codes[side]) : input);
          if (step + 1 == run + depth) {
            sums[token][side] += add_pairs(narrow[token][side]);
            if (step + 1 < first + Steps) QUERN_KEEP_IN_REGISTER(sums[token][side]);
          } else {
            QUERN_KEEP_IN_REGISTER(narrow[token][side]);
          }
        }
      }
    }
  }
#endif
}

template <Arithmetic A>
QUERN_INLINE I32 negated_sum(const ActivationBlock& x, int group) {
  static_assert(A.groups() <= 2);
  if constexpr (A.groups() == 1) return splat(x.negated_sum);
  const I32 first_half = splat(x.negated_first_half);
  return group == 0 ? first_half : splat(x.negated_sum) - first_half;
}

template <Arithmetic A>
QUERN_INLINE I32 zero_point_correction(const ActivationBlock& x, int group) {
  return negated_sum<A>(x, group) * A.zero;
}

// Adds one group's sums for one row of input to its totals. Every path ends here, so all round alike.
template <Arithmetic A>
QUERN_INLINE void add_scaled(const auto& weights, int group, const F32 (&scales)[panel_vectors],
                             const ActivationBlock& x, const I32 (&sums)[panel_vectors],
                             F32 (&totals)[panel_vectors]) {
  const I32 correction = QUERN_HAS_WIDE_DOT ? I32{} : zero_point_correction<A>(x, group);
  const F32 scale = splat(x.scale);
  const F32 scaled_sum = A.groups() == 1 ? splat(x.scaled_sum) : -scale * to_float(negated_sum<A>(x, group));
  QUERN_UNROLL
  for (int side = 0; side < panel_vectors; ++side) {
    F32 total = totals[side];
    if constexpr (A.has_minimum) total = fma(weights.minimum(group, side), scaled_sum, total);
    if constexpr (A.scales_codes) total = fma(weights.minimum(1, side), x.scaled_sum - scaled_sum, total);
    totals[side] = fma(to_float(sums[side] + correction), scales[side] * scale, total);
#ifdef __wasm__
    QUERN_KEEP_IN_REGISTER(totals[side]);
#endif
  }
}

template <Arithmetic A, int Tokens>
QUERN_INLINE void add_block(const auto& weights, const ActivationBlock* x,
                            F32 (&totals)[Tokens][panel_vectors]) {
  constexpr int groups = A.sums();
  constexpr int steps = steps_per_block / groups;
  QUERN_UNROLL
  for (int group = 0; group < groups; ++group) {
    I32 sums[Tokens][panel_vectors];
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      sums[token][0] = sums[token][1] =
          QUERN_HAS_WIDE_DOT ? zero_point_correction<A>(x[token], group) : I32{};
    }
    add_products<A, Tokens, steps>(weights, x, group * steps, sums);
    const F32 scales[] = {weights.scale(group, 0), weights.scale(group, 1)};
    QUERN_UNROLL
    for (int token = 0; token < Tokens; ++token)
      add_scaled<A>(weights, group, scales, x[token], sums[token], totals[token]);
  }
}

}  // namespace quern::cpu
