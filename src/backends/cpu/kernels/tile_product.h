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

// The input has room for a whole tile of rows. Sums of those past `tokens` are made and left.
template <Arithmetic A>
[[gnu::noinline]] void times_tile_of_rows(const UnpackedBlock<A>* blocks, int64_t count,
                                          const ActivationBlock* x, int64_t tokens, F32* totals,
                                          SlowFetch& __restrict fetch) {
  F32 running[token_tile][panel_vectors] = {};
  I32 sums[2][token_tile][panel_vectors];
  const auto each_token = [&](auto visit) QUERN_INLINE_LAMBDA {
    QUERN_UNROLL
    for (int token = 0; token < token_tile; ++token) {
      if (token >= tokens) break;
      visit(token);
    }
  };
  // One block is multiplied, the one before is stored and the one before that is scaled, so that none waits.
  const auto advance = [&]<int Turn>(int64_t block) QUERN_INLINE_LAMBDA {
    if (block < count) {
      const ActivationBlock* input = x + block * token_tile;
      fetch.step();
      prefetch_input<token_tile>(input);
      tile_load<input_tile(Turn)>(input->codes, sizeof *input);
      multiply_side<A, Turn, 0>(blocks[block]);
      multiply_side<A, Turn, 1>(blocks[block]);
    }
    if (block >= 1 && block - 1 < count) {
      tile_store<sums_tile(1 - Turn, 0)>(&sums[1 - Turn][0][0], sizeof sums[0][0]);
      tile_store<sums_tile(1 - Turn, 1)>(&sums[1 - Turn][0][1], sizeof sums[0][0]);
    }
    if (block >= 2 && block - 2 < count) {
      const UnpackedBlock<A>& weights = blocks[block - 2];
      const ActivationBlock* input = x + (block - 2) * token_tile;
      const F32 scales[] = {weights.scale(0, 0), weights.scale(0, 1)};
      each_token([&](int token) QUERN_INLINE_LAMBDA {
        add_scaled<A>(weights, 0, scales, input[token], sums[Turn][token], running[token]);
      });
    }
  };
  each_token([&](int token) QUERN_INLINE_LAMBDA {
    running[token][0] = totals[token * Floats::count];
    running[token][1] = totals[token * Floats::count + 1];
  });
  for (int64_t block = 0; block < count + 2; block += 2) {
    advance.template operator()<0>(block);
    advance.template operator()<1>(block + 1);
  }
  each_token([&](int token) QUERN_INLINE_LAMBDA {
    totals[token * Floats::count] = running[token][0];
    totals[token * Floats::count + 1] = running[token][1];
  });
}

template <Arithmetic A>
void times_rows_in_tiles(const PanelWork& work, const UnpackedBlock<A>* blocks, int64_t packed_bytes) {
  const int64_t count = (work.columns.end - work.columns.begin) / block_columns;
  SlowFetch fetch(work.coming, packed_bytes, count * divide_up(work.rows.end - work.rows.begin, token_tile));
  tile_configure(&tile_shapes);
  for (int64_t row = work.rows.begin; row < work.rows.end; row += token_tile) {
    times_tile_of_rows<A>(blocks, count, block_at(work.input, row, work.columns.begin / block_columns),
                          work.rows.end - row, work.totals + (row - work.rows.begin) * Floats::count, fetch);
  }
  tile_release();  // or each switch of threads would save 8 KiB more
}

}  // namespace quern::cpu
#endif
