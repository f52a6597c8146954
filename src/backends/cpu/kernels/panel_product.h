// One panel of weights times rows of input: the innermost loops of a product.
#pragma once

#include "backends/cpu/kernels/panel.h"

namespace quern::cpu {

inline constexpr int64_t chunk_columns = chunk_blocks * block_columns;
inline constexpr int64_t unpacked_chunk_bytes = chunk_blocks * 20 * sizeof(F32);

struct PanelWork {
  const uint8_t* panel;
  const Activations& input;
  Range rows;         // of the input, from the start of a tile
  Range columns;      // one chunk; or, if the input has one row, all
  F32* totals;        // added to: the panel's vectors for the first row, and each next row's a Floats later
  uint8_t* unpacked;  // room for unpacked_chunk_bytes
  const uint8_t* coming;  // the weights that the next call will read, to be fetched during this one
};

using PanelProduct = void (*)(const PanelWork&);

PanelProduct integer_panel_product(const Format& format);
PanelProduct float_panel_product(const Format& format);

// How far ahead of a single row's product its weights are fetched.
inline constexpr int64_t stream_distance = 4096;

// Fetches `bytes` from `start` into the second-level cache, spread evenly over a number of steps.
class SlowFetch {
 public:
  SlowFetch(const uint8_t* start, int64_t bytes, int64_t steps)
      : next_(reinterpret_cast<uintptr_t>(start)), lines_(divide_up(bytes, steps * cache_line)) {}

  QUERN_INLINE void step() {
    for (int64_t line = 0; line < lines_; ++line, next_ += cache_line) {
      __builtin_prefetch(as<const void*>(next_), 0, 2);
    }
  }

 private:
  uintptr_t next_;
  int64_t lines_;
};

// Covers the rows with tiles of `Tile` and then smaller ones, calling tile.operator()<size>(first row).
template <int Tile>
QUERN_INLINE void for_each_tile(Range rows, auto tile) {
  for (; rows.begin + Tile <= rows.end; rows.begin += Tile) tile.template operator()<Tile>(rows.begin);
  if constexpr (Tile > 1) for_each_tile<std::bit_floor(Tile - 1U)>(rows, tile);
}

}  // namespace quern::cpu
