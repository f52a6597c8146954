// Unpacked weights times many rows of input, in AMX's matrix registers. They give one block's integer sums at
// a time, and the vector unit scales those while later ones are made.
#pragma once

#include "backends/cpu/kernels/block_product.h"
#include "backends/cpu/kernels/panel_product.h"

#if QUERN_HAS_TILES
namespace quern::cpu {

// Storing a tile of sums takes as long however few its rows or columns. So vectors are as fast for eight rows
// of input, and for formats with two sums in a block.
constexpr bool suits_tiles(Arithmetic arithmetic) { return arithmetic.sums() == 1; }
inline bool suits_tiles(Range rows) { return rows.end - rows.begin > 8; }

// These registers are not renamed, so neighbouring blocks take turns with two sets.
constexpr int sums_tile(int turn, int side) { return 2 * turn + side; }
constexpr int input_tile(int turn) { return 4 + turn; }
constexpr int weight_tile(int side) { return 6 + side; }

inline constexpr TileShapes tile_shapes = [] {
  TileShapes shapes;
  for (int which = 0; which < 2; ++which) {
    shapes.set(sums_tile(which, 0), token_tile, sizeof(I32));
    shapes.set(sums_tile(which, 1), token_tile, sizeof(I32));
    shapes.set(input_tile(which), token_tile, block_columns);
    shapes.set(weight_tile(which), steps_per_block, sizeof(U32));
  }
  return shapes;
}();

// Codes without a minimum have been made signed, so that their sums need no correction.
template <Arithmetic A, int Turn, int Side>
QUERN_INLINE void multiply_side(const UnpackedBlock<A>& weights) {
  static_assert(A.zero == (A.has_minimum ? 0 : 128));
  tile_zero<sums_tile(Turn, Side)>();
  tile_load<weight_tile(Side)>(&weights.all_codes[0][0][Side], sizeof weights.all_codes[0]);
  tile_dot<sums_tile(Turn, Side), input_tile(Turn), weight_tile(Side), !A.has_minimum>();
}

// A step is one block for one tile of rows, in the order in which the input lies. That has room for a whole
// last tile, whose spare sums are made and left.
template <Arithmetic A>
[[gnu::noinline]] void times_rows_in_tiles(const PanelWork& work, const UnpackedBlock<A>* __restrict blocks,
                                           int64_t packed_bytes) {
  const int64_t count = (work.columns.end - work.columns.begin) / block_columns;
  int64_t rows_left = work.rows.end - work.rows.begin;
  const int64_t steps = count * divide_up(rows_left, token_tile);
  const ActivationBlock* __restrict x =
      block_at(work.input, work.rows.begin, work.columns.begin / block_columns);
  auto* __restrict totals = reinterpret_cast<F32(*)[panel_vectors]>(work.totals);
  SlowFetch fetch(work.coming, packed_bytes, steps);
  I32 sums[2][token_tile][panel_vectors];
  int64_t to_multiply = 0;
  int64_t to_scale = 0;
  // One step is multiplied, the one before is stored and the one before that is scaled, so that none waits.
  const auto advance = [&]<int Turn>(int64_t step) QUERN_INLINE_LAMBDA {
    if (step < steps) {
      const ActivationBlock* input = x + step * token_tile;
      fetch.step();
      prefetch_input<token_tile>(input);
      tile_load<input_tile(Turn)>(input->codes, sizeof *input);
      multiply_side<A, Turn, 0>(blocks[to_multiply]);
      multiply_side<A, Turn, 1>(blocks[to_multiply]);
      if (++to_multiply == count) to_multiply = 0;
    }
    if (step >= 1 && step - 1 < steps) {
      tile_store<sums_tile(1 - Turn, 0)>(&sums[1 - Turn][0][0], sizeof sums[0][0]);
      tile_store<sums_tile(1 - Turn, 1)>(&sums[1 - Turn][0][1], sizeof sums[0][0]);
    }
    if (step < 2 || step - 2 >= steps) return;
    const UnpackedBlock<A>& weights = blocks[to_scale];
    const ActivationBlock* input = x + (step - 2) * token_tile;
    const F32 scales[] = {weights.scale(0, 0), weights.scale(0, 1)};
    QUERN_UNROLL
    for (int token = 0; token < token_tile; ++token) {
      if (token >= rows_left) break;
      add_scaled<A>(weights, 0, scales, input[token], sums[Turn][token], totals[token]);
    }
    if (++to_scale < count) return;
    to_scale = 0;
    totals += token_tile;
    rows_left -= token_tile;
  };
  tile_configure(&tile_shapes);
  for (int64_t step = 0; step < steps + 2; step += 2) {
    advance.template operator()<0>(step);
    advance.template operator()<1>(step + 1);
  }
  tile_release();  // or each switch of threads would save 8 KiB more
}

}  // namespace quern::cpu
#endif
