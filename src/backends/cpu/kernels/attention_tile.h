// What both kinds of attention are made of: a small product, and a softmax that is taken in pieces.
#pragma once

#include <cmath>

#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/math.h"

namespace quern::cpu {

using ir::page_tokens;

inline constexpr int tile_rows = accumulator_registers >= 12 ? 6 : 4;

// result[rows, width] = or += floats[rows, depth] x cells[depth, width], where a cell is an F16 or a float
template <class Cell>
struct SmallProduct {
  const float* floats;
  int64_t float_stride;
  const Cell* cells;
  int64_t width;
  int64_t depth;
  float* result;
  int64_t result_stride;
  bool adds;
  const Cell* coming;  // fetched meanwhile: as many F16s, or a line of floats for each step of the depth
};

QUERN_INLINE F32 load_cells(const uint16_t* cells) { return load_f16(cells); }
QUERN_INLINE F32 load_cells(const float* cells) { return load(cells); }

template <int Rows, int Vectors, class Cell>
QUERN_INLINE void multiply_columns(const SmallProduct<Cell>& p, int64_t first) {
  F32 sums[Rows][Vectors];
  QUERN_UNROLL
  for (int row = 0; row < Rows; ++row) {
    QUERN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[row][v] = p.adds ? load(p.result + row * p.result_stride + first + v * lanes) : F32{};
    }
  }
  const Cell* cells = p.cells + first;
  constexpr int fetched = sizeof(Cell) == 2 ? Vectors * lanes : cache_line / sizeof(Cell);
  const Cell* coming = p.coming + (sizeof(Cell) == 2 ? first * p.depth : 0);
  for (int64_t k = 0; k < p.depth; ++k, cells += p.width, coming += fetched) {
    F32 columns[Vectors];
    QUERN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      columns[v] = load_cells(cells + v * lanes);
      constexpr int bytes = lanes * sizeof(Cell);
      if (v * bytes % cache_line == 0 && v * lanes < fetched) prefetch(coming, v * bytes);
    }
    QUERN_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const F32 factor = splat(p.floats[row * p.float_stride + k]);
      QUERN_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[row][v] = fma(factor, columns[v], sums[row][v]);
    }
  }
  QUERN_UNROLL
  for (int row = 0; row < Rows; ++row) {
    QUERN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(p.result + row * p.result_stride + first + v * lanes, sums[row][v]);
  }
}

template <int Rows, class Cell>
void multiply_rows(const SmallProduct<Cell>& product) {
  constexpr int vectors = Rows * 4 <= accumulator_registers ? 4 : 2;
  const SmallProduct<Cell> p = product;  // a copy, which the stores cannot alias
  int64_t first = 0;
  for (; first + vectors * lanes <= p.width; first += vectors * lanes)
    multiply_columns<Rows, vectors>(p, first);
  for (; first < p.width; first += lanes) multiply_columns<Rows, 1>(p, first);
}

template <class Cell>
void multiply(int64_t rows, const SmallProduct<Cell>& product) {
  static constexpr auto by_rows = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{&multiply_rows<Index + 1, Cell>...};
  }(std::make_integer_sequence<int, tile_rows>());
  by_rows[rows - 1](product);
}

// A softmax in progress, over CacheLayout::partial_floats(). Scores are in powers of two.
struct Partial {
  float* values;
  int64_t size;

  float& highest() const { return values[size]; }
  float& total() const { return values[size + 1]; }

  void clear() const {
    std::fill_n(values, size + 2, 0.0F);
    highest() = -INFINITY;
  }

  QUERN_INLINE void merge(const Partial& other) const {
    if (other.total() == 0) return;
    const float both = std::max(highest(), other.highest());
    const F32 mine = exp2(splat(highest() - both));
    const F32 theirs = exp2(splat(other.highest() - both));
    for (int64_t i = 0; i < size; i += lanes) {
      store(values + i, fma(load(other.values + i), theirs, load(values + i) * mine));
    }
    total() = other.total() * theirs[0] + total() * mine[0];
    highest() = both;
  }
};

// Turns the scores in `span`, whose ends are whole vectors, into weights: zero outside `seen`.
QUERN_INLINE void weigh(float* scores, Range span, Range seen, const Partial& partial) {
  if (seen.begin >= seen.end) seen = {span.begin, span.begin};
  std::fill(scores + span.begin, scores + seen.begin, -INFINITY);
  std::fill(scores + seen.end, scores + span.end, -INFINITY);
  F32 highest = splat(-0x1p127F);  // finite, so that a row that sees nothing gets zeros
  for (int64_t i = span.begin; i < span.end; i += lanes) highest = max(highest, load(scores + i));
  highest = max_of_lanes(highest);
  F32 total = {};
  for (int64_t i = span.begin; i < span.end; i += lanes) {
    const F32 weights = exp2(load(scores + i) - highest);
    store(scores + i, weights);
    total += weights;
  }
  partial.highest() = highest[0];
  partial.total() = sum_of_lanes(total)[0];
}

inline void write_head(Writer& writer, int64_t size, int64_t token, int64_t head, const Partial& partial) {
  const float scale = partial.total() == 0 ? 0 : 1 / partial.total();
  writer.write_each(token, head * size, size,
                    [&](int64_t i, int64_t /*left*/) { return load(partial.values + i) * scale; });
}

}  // namespace quern::cpu
