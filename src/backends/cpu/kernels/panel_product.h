// One panel of weights times rows of input: the innermost loops of a product.
#pragma once

#include "backends/cpu/kernels/panel.h"

namespace quern::cpu {

inline constexpr int64_t chunk_columns = chunk_blocks * block_columns;
inline constexpr int64_t unpacked_chunk_bytes = chunk_blocks * (QUERN_HAS_WIDE_DOT ? 24 : 40) * sizeof(F32);

struct PanelWork {
  const uint8_t* panel;
  const Activations& input;
  Range rows;         // of the input, from the start of a tile
  Range columns;      // one chunk; or, if it streams, all
  F32* totals;        // added to: the panel's vectors for the first row, and each next row's a Floats later
  uint8_t* unpacked;  // room for unpacked_chunk_bytes
  const uint8_t* coming;  // the weights that the next call will read, to be fetched during this one
  bool streams;
};

using PanelProduct = void (*)(const PanelWork&);

PanelProduct integer_panel_product(const Format& format);

template <int Tokens>
QUERN_INLINE void load_totals(const F32* totals, F32 (&sums)[Tokens][panel_vectors]) {
  QUERN_UNROLL
  for (int token = 0; token < Tokens; ++token) {
    sums[token][0] = totals[token * Floats::count];
    sums[token][1] = totals[token * Floats::count + 1];
  }
}

template <int Tokens>
QUERN_INLINE void store_totals(F32* totals, const F32 (&sums)[Tokens][panel_vectors]) {
  QUERN_UNROLL
  for (int token = 0; token < Tokens; ++token) {
    totals[token * Floats::count] = sums[token][0];
    totals[token * Floats::count + 1] = sums[token][1];
  }
}

// Fetches a line that lies ahead of a single row's product, which reads a block's fields in any order. It
// asks twice: a processor drops a prefetch when its queue is full, and a line that comes late stalls the
// stream.
template <const Format& F>
QUERN_INLINE void stream(const uint8_t* weights, int64_t offset) {
  constexpr int64_t near = F.block_bytes * panel_rows + 1024;
  prefetch(weights, offset + near + 3072);
  prefetch(weights, offset + near);
}

// Fetches `bytes` from `start` into the second-level cache, a little at each of at most `steps` steps.
class SlowFetch {
 public:
  SlowFetch() = default;
  SlowFetch(const uint8_t* start, int64_t bytes, int64_t steps)
      : next_(reinterpret_cast<uintptr_t>(start)),
        end_(next_ + bytes),
        per_step_(round_up(divide_up(bytes, steps), cache_line)) {}

  QUERN_INLINE void step() {
    if (!can_prefetch || next_ >= end_) return;
    for (const uintptr_t stop = next_ + per_step_; next_ < stop; next_ += cache_line)
      __builtin_prefetch(as<const void*>(next_), 0, 2);
  }

 private:
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  uintptr_t per_step_ = 0;
};

// Covers the rows with tiles of `Tile` and then smaller ones, calling tile.operator()<size>(first row).
template <int Tile>
QUERN_INLINE void for_each_tile(Range rows, auto tile) {
  for (; rows.begin + Tile <= rows.end; rows.begin += Tile) tile.template operator()<Tile>(rows.begin);
  if constexpr (Tile > 1) for_each_tile<std::bit_floor(Tile - 1U)>(rows, tile);
}

}  // namespace quern::cpu
