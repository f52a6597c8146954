// Block formats times 8-bit activations. One row of input reads the packed weights directly. More rows first
// unpack a chunk to bytes and float scales, which all formats with the same arithmetic then share a kernel
// for.
#include "backends/cpu/kernels/block_product.h"
#include "backends/cpu/kernels/panel_product.h"
#include "backends/cpu/kernels/tile_product.h"

namespace quern::cpu {
namespace {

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
  constexpr Arithmetic packed = QUERN_HAS_SIGNED_DOT ? arithmetic_of(F) : A;
#if QUERN_HAS_TILES
  const uint32_t signs = suits_tiles(A) && suits_tiles(work.rows) ? each_byte(A.zero) : 0;
#endif
  for_each_block<F, packed>(
      work, [&](const PackedBlock<F, packed>& block, int64_t number) QUERN_INLINE_LAMBDA {
        auto& target = blocks[number];
        for (int side = 0; side < panel_vectors; ++side) {
          QUERN_UNROLL
          for (int step = 0; step < steps_per_block; ++step) {
#if QUERN_HAS_SIGNED_DOT
            target.all_codes[step][0][side] = arranged_codes<packed.zero>(block, step, side);
#elif QUERN_HAS_TILES
        target.all_codes[step][0][side] = block.codes(step, side) ^ signs;
#else
        target.all_codes[step][0][side] =
            by_nibbles(A) ? block.nibbles(step, 0, side) : block.codes(step, side);
        if constexpr (by_nibbles(A)) target.all_codes[step][1][side] = block.nibbles(step, 1, side);
        if constexpr (by_signs(A)) target.all_codes[step][1][side] = block.unsigned_codes(step, side);
#endif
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
    prefetch_input<Tokens>(x);
    add_block<A, Tokens>(blocks[block], x, sums);
  }
  store_totals(totals, sums);
}

template <Arithmetic A>
void times_rows(const PanelWork& work, const UnpackedBlock<A>* blocks, int64_t packed_bytes) {
  const int64_t count = (work.columns.end - work.columns.begin) / block_columns;
#if QUERN_HAS_TILES
  if constexpr (suits_tiles(A)) {
    if (suits_tiles(work.rows)) return times_rows_in_tiles<A>(work, blocks, packed_bytes);
  }
  constexpr int tile = 6;  // as in avx512
#else
  // Nibbles have twice the sums to hold.
  constexpr int tile = QUERN_SPLITS_BYTES ? token_tile / (by_nibbles(A) ? 3 : 2) : token_tile;
#endif
  SlowFetch fetch(work.coming, packed_bytes, count * divide_up(work.rows.end - work.rows.begin, tile));
  // A kernel's rows must lie in one tile of the input.
  const int64_t together = token_tile % tile == 0 ? work.rows.end : token_tile;
  for (int64_t first = work.rows.begin; first < work.rows.end; first += together) {
    for_each_tile<tile>({first, std::min(first + together, work.rows.end)}, [&]<int Tokens>(int64_t row) {
      times_tile<A, Tokens>(blocks, count, block_at(work.input, row, work.columns.begin / block_columns),
                            work.input.rows == 1 ? 1 : token_tile,
                            work.totals + (row - work.rows.begin) * Floats::count, fetch);
    });
  }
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
