// Block formats times 8-bit activations. One row of input reads the packed weights directly. More rows first
// unpack a chunk to bytes and float scales, which all formats with the same arithmetic then share a kernel
// for.
#include "backends/cpu/kernels/panel_product.h"

namespace quern::cpu {
namespace {

constexpr int steps_per_block = block_columns / 4;

// Without a wide dot, signed codes are multiplied in two parts: magnitudes and signs, or low and high
// nibbles.
constexpr bool in_parts(Arithmetic arithmetic) { return !QUERN_HAS_WIDE_DOT && arithmetic.code_bits == 8; }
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

QUERN_INLINE I32 four_codes(const ActivationBlock& x, int step) {
  return splat(load_unaligned<int32_t>(&x.codes[4 * step]));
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

template <Arithmetic A, int Tokens>
QUERN_INLINE void add_block(const auto& weights, const ActivationBlock* x,
                            F32 (&totals)[Tokens][panel_vectors]) {
  constexpr int groups = A.scales_codes ? 1 : A.groups();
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
    for (int token = 0; token < Tokens; ++token) {
      const I32 correction = QUERN_HAS_WIDE_DOT ? I32{} : zero_point_correction<A>(x[token], group);
      const F32 scale = splat(x[token].scale);
      const F32 scaled_sum =
          A.groups() == 1 ? splat(x[token].scaled_sum) : -scale * to_float(negated_sum<A>(x[token], group));
      QUERN_UNROLL
      for (int side = 0; side < panel_vectors; ++side) {
        F32 total = totals[token][side];
        if constexpr (A.has_minimum) total = fma(weights.minimum(group, side), scaled_sum, total);
        if constexpr (A.scales_codes)
          total = fma(weights.minimum(1, side), x[token].scaled_sum - scaled_sum, total);
        totals[token][side] = fma(to_float(sums[token][side] + correction), scales[side] * scale, total);
#ifdef __wasm__
        QUERN_KEEP_IN_REGISTER(totals[token][side]);
#endif
      }
    }
  }
}

// Calls visit(block, its number in the range) for each 32 columns.
template <const Format& F, Arithmetic A>
QUERN_INLINE void for_each_block(const PanelWork& work, auto visit) {
  constexpr int per_block = F.block_values / block_columns;
  const uint8_t* data = work.panel + F.bytes_for(work.columns.begin) * panel_rows;
  const int64_t count = (work.columns.end - work.columns.begin) / block_columns;
  constexpr bool has_grid = F.coding == Coding::grid;
  const GridTable grid = has_grid ? grid_table(F) : nullptr;
  for (int64_t first = 0; first < count; first += per_block, data += F.block_bytes * panel_rows) {
    PackedBlock<F, A> block = {data, data, grid};
    if constexpr (has_grid) {
      // Look-ups take the time, and unrolled these would be most of the library.
#pragma GCC unroll 1
      for (; block.index < per_block; ++block.index) visit(block, first + block.index);
    } else {
      QUERN_UNROLL
      for (int index = 0; index < per_block; ++index) {
        if (index > 0) QUERN_KEEP_ADDRESS(block.code_data);
        block.index = index;
        visit(block, first + index);
      }
    }
  }
}

template <const Format& F>
void times_one_row(const PanelWork& work) {
  constexpr Arithmetic arithmetic = for_one_row(arithmetic_of(F));
  constexpr int block_bytes = F.block_bytes * panel_rows;
  constexpr int share = block_bytes / (F.block_values / block_columns);
  const ActivationBlock* x = work.input.blocks;
  const uint8_t* end = work.panel + F.bytes_for(work.columns.end) * panel_rows;
  const uint8_t* next = nullptr;
  F32 totals[1][panel_vectors] = {};
  for_each_block<F, arithmetic>(work, [&](const auto& block, int64_t number) QUERN_INLINE_LAMBDA {
    if (block.index == 0) next = block.data + block_bytes == end ? work.coming : block.data + block_bytes;
    QUERN_UNROLL
    for (int line = 0; line < share; line += cache_line) {
      stream<F>(block.data, block.index * share + line);
      // A processor looks ahead by itself only while lines are read in order, and here scales come last.
      if constexpr (!can_prefetch && F.scale_offset > 0) touch(next + block.index * share + line);
    }
    add_block<arithmetic, 1>(block, x + number, totals);
  });
  store_totals(work.totals, totals);
}

template <const Format& F, Arithmetic A>
void unpack(const PanelWork& work, UnpackedBlock<A>* __restrict blocks) {
  for_each_block<F, A>(work, [&](const PackedBlock<F, A>& block, int64_t number) QUERN_INLINE_LAMBDA {
    auto& target = blocks[number];
    for (int side = 0; side < panel_vectors; ++side) {
      QUERN_UNROLL
      for (int step = 0; step < steps_per_block; ++step) {
        target.all_codes[step][0][side] =
            by_nibbles(A) ? block.nibbles(step, 0, side) : block.codes(step, side);
        if constexpr (by_nibbles(A)) target.all_codes[step][1][side] = block.nibbles(step, 1, side);
        if constexpr (by_signs(A)) target.all_codes[step][1][side] = block.unsigned_codes(step, side);
      }
      constexpr int groups = A.groups();
      QUERN_UNROLL
      for (int group = 0; group < groups; ++group) {
        target.factors[group][0][side] = block.scale(group, side);
        if constexpr (A.has_minimum) target.factors[group][1][side] = block.minimum(group, side);
      }
    }
  });
}

template <Arithmetic A, int Tokens>
[[gnu::noinline]] void times_tile(const UnpackedBlock<A>* blocks, int64_t count, const ActivationBlock* x,
                                  int64_t stride, F32* totals, SlowFetch& __restrict fetch) {
  F32 sums[Tokens][panel_vectors];
  load_totals(totals, sums);
  for (int64_t block = 0; block < count; ++block, x += Tokens == 1 ? stride : token_tile) {
    fetch.step();
    QUERN_UNROLL
    for (int line = 0; line < Tokens * int{sizeof *x}; line += cache_line) {
      prefetch(x, 4 * token_tile * int{sizeof *x} + line);
    }
    add_block<A, Tokens>(blocks[block], x, sums);
  }
  store_totals(totals, sums);
}

template <Arithmetic A>
void times_rows(const PanelWork& work, const UnpackedBlock<A>* blocks, int64_t packed_bytes) {
  const int64_t count = (work.columns.end - work.columns.begin) / block_columns;
  // Nibbles have twice the sums to hold.
  constexpr int tile = QUERN_SPLITS_BYTES ? token_tile / (by_nibbles(A) ? 3 : 2) : token_tile;
  SlowFetch fetch(work.coming, packed_bytes, count * divide_up(work.rows.end - work.rows.begin, tile));
  for_each_tile<tile>(work.rows, [&]<int Tokens>(int64_t row) {
    times_tile<A, Tokens>(blocks, count, block_at(work.input, row, work.columns.begin / block_columns),
                          work.input.rows == 1 ? 1 : token_tile,
                          work.totals + (row - work.rows.begin) * Floats::count, fetch);
  });
}

template <const Format& F>
void panel_product(const PanelWork& work) {
  if (work.streams) return times_one_row<F>(work);
  constexpr Arithmetic arithmetic = for_many_rows(arithmetic_of(F));
  auto* blocks = reinterpret_cast<UnpackedBlock<arithmetic>*>(work.unpacked);
  static_assert(sizeof *blocks * chunk_blocks <= unpacked_chunk_bytes);
  unpack<F>(work, blocks);
  times_rows<arithmetic>(work, blocks, F.bytes_for(chunk_columns) * panel_rows);
}

}  // namespace

PanelProduct integer_panel_product(const Format& format) {
  return for_format(format, []<const Format & F>() -> PanelProduct {
    if constexpr (F.quantised()) return &panel_product<F>;
    return nullptr;
  });
}

}  // namespace quern::cpu
