// Products of codes on Arm, whose instructions take signed bytes on both sides.
#pragma once

#include "backends/cpu/kernels/unpacked_block.h"

#if QUERN_HAS_SIGNED_DOT
namespace quern::cpu {

// One step's vector of an UnpackedBlock, with the zero point taken away. For a matrix dot, two steps become
// eight codes of each of the first two rows, and then of the last two.
template <int Zero>
QUERN_INLINE U32 arranged_codes(const auto& block, int step, int side) {
  const auto codes = [&](int at) QUERN_INLINE_LAMBDA {
    return as<U32>(as<Vector<uint8_t, 4 * lanes>>(block.codes(at, side)) - uint8_t{Zero});
  };
#ifdef QUERN_HAS_MATRIX_DOT
  return step % 2 == 0 ? __builtin_shufflevector(codes(step), codes(step + 1), 0, 4, 1, 5)
                       : __builtin_shufflevector(codes(step - 1), codes(step), 2, 6, 3, 7);
#else
  return codes(step);
#endif
}

// Four steps' worth.
QUERN_INLINE I32 sixteen_codes(const ActivationBlock& x, int step) {
  return load_unaligned<I32>(&x.codes[4 * step]);
}

#if QUERN_SIGNED_DOT_IS_WIDE
template <Arithmetic A, int Tokens, int Steps>
QUERN_INLINE void add_signed_products(const auto& weights, const ActivationBlock* x, int first,
                                      I32 (&sums)[Tokens][panel_vectors]) {
  QUERN_UNROLL
  for (int step = first; step < first + Steps; step += 4) {
    QUERN_UNROLL
    for (int side = 0; side < panel_vectors; ++side) {
      const U32 codes[] = {weights.codes(step, side), weights.codes(step + 1, side),
                           weights.codes(step + 2, side), weights.codes(step + 3, side)};
      QUERN_UNROLL
      for (int token = 0; token < Tokens; ++token)
        sums[token][side] = lane_dots(sums[token][side], codes, sixteen_codes(x[token], step));
    }
  }
}
#else
template <Arithmetic A, int Tokens, int Steps>
QUERN_INLINE void add_signed_products(const auto& weights, const ActivationBlock* x, int first,
                                      I32 (&sums)[Tokens][panel_vectors]) {
  // Activations are -127..127, so 16 bits hold eight products of 5-bit codes, four of 6-bit, and two of any.
  constexpr int depth = std::clamp(256 >> A.code_bits, 2, Steps);
  QUERN_UNROLL
  for (int token = 0; token < Tokens; ++token) {
    NarrowSums narrow[panel_vectors];
    WideSums wide[panel_vectors];
    QUERN_UNROLL
    for (int done = 0; done < Steps; ++done) {
      const I32 input = splat(load_unaligned<int32_t>(&x[token].codes[4 * (first + done)]));
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        const U32 codes = weights.codes(first + done, side);
        narrow[side] = done % depth == 0 ? multiply(codes, input) : multiply_add(narrow[side], codes, input);
        if ((done + 1) % depth == 0)
          wide[side] = done < depth ? widen(narrow[side]) : widen_add(wide[side], narrow[side]);
      }
    }
    QUERN_UNROLL
    for (int side = 0; side < panel_vectors; ++side) sums[token][side] += row_sums(wide[side]);
  }
}
#endif

#ifdef QUERN_HAS_MATRIX_DOT
template <int Half>
QUERN_INLINE I32 halves_of(I32 a, I32 b) {
  using Halves = Vector<int64_t, 2>;
  return as<I32>(__builtin_shufflevector(as<Halves>(a), as<Halves>(b), Half, 2 + Half));
}

// Unpacked codes meet two rows of input at once. An odd row is paired with itself.
template <Arithmetic A, int Tokens, int Steps>
QUERN_INLINE void add_signed_products(const UnpackedBlock<A>& weights, const ActivationBlock* x, int first,
                                      I32 (&sums)[Tokens][panel_vectors]) {
  QUERN_UNROLL
  for (int token = 0; token < Tokens; token += 2) {
    const int other = std::min(token + 1, Tokens - 1);
    I32 squares[panel_vectors][2] = {};  // of the two tokens and two of the weight's rows
    QUERN_UNROLL
    for (int step = first; step < first + Steps; step += 4) {
      const I32 own = sixteen_codes(x[token], step);
      const I32 others = sixteen_codes(x[other], step);
      const I32 inputs[] = {halves_of<0>(own, others), halves_of<1>(own, others)};
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        QUERN_UNROLL
        for (int part = 0; part < 4; ++part) {
          I32& square = squares[side][part % 2];
          square = matrix_dot(square, inputs[part / 2], weights.codes(step + part, side));
        }
      }
    }
    QUERN_UNROLL
    for (int side = 0; side < panel_vectors; ++side) {
      sums[token][side] += halves_of<0>(squares[side][0], squares[side][1]);
      if (other != token) sums[other][side] += halves_of<1>(squares[side][0], squares[side][1]);
    }
  }
}
#endif

}  // namespace quern::cpu
#endif
