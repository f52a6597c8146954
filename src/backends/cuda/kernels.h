// The launches. Only the files in kernels/ go through nvcc; these structs are all that they know of a graph.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>

#include "backends/cuda/packing.h"

namespace quern::cuda {

// A launch that is too small for the device splits its sums among up to this many blocks.
inline constexpr int most_split_blocks = 512;

struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;     // that a block may ask for
  bool overlaps = false;    // a kernel may start, and fetch its weights, before the one before it ends
  int* counters = nullptr;  // most_split_blocks zeros, which each kernel leaves so
};

// These are ir::Unary::Function, ir::Binary::Function and ir::Reduce::Function.
enum class Unary : int8_t {
  none = -1,
  silu,
  gelu_tanh,
  exp,
  rsqrt,
  relu,
  gelu,
  sigmoid,
  tanh,
  hard_swish,
  hard_sigmoid,
  log,
  sqrt,
  abs,
  sin
};
enum class Binary : uint8_t { add, subtract, multiply, divide, maximum, minimum };
enum class Reduce : uint8_t { sum, max, mean };

// Weights

// Packs whole tiles, or the last rows, from file layout on the device.
void pack(const Queue& queue, const Format& format, const Matrix& shape, const uint8_t* rows,
          int64_t row_count, uint8_t* tiles);
void gather_weight(const Queue& queue, const Format& format, const Matrix& table, const int32_t* indices,
                   int64_t count, float* y);

// Caches

// A head's part of a page is its keys and then its values, [page_tokens, padded size] each, in F16. In
// bytes, each 16 cells are their codes, plus 128, and then a float for each 32 of those.
inline constexpr int page_tokens = 64;
constexpr int padded_head_size(int64_t size) {
  return static_cast<int>(size <= 128 ? (size + 31) / 32 * 32 : (size + 255) / 256 * 256);
}

// What 16 cells' keys, or their values, take.
constexpr int halves_in_16_cells(int padded_size, bool in_bytes) { return (in_bytes ? 9 : 16) * padded_size; }

struct Rotations {
  const float* table = nullptr;
  int columns = 0;
};

// Where keys or values go.
struct Cells {
  void* cache = nullptr;
  const int32_t* slots = nullptr;
  Rotations rotations;  // to apply on the way, if any
  int heads = 0;
  int head_size = 0;
  bool of_values = false;
  bool in_bytes = false;  // only write_cache() stores those
};

struct CacheWrite {
  Cells cells;        // without slots, items of `length` tokens fill pages of their own in order
  const float* keys;  // either may be null
  const float* values;
  int64_t tokens, length;
};

void write_cache(const Queue& queue, const CacheWrite& job);

// Products

// A product's input in F16. Each row is scaled by a power of two, so that huge activations stay finite.
// The numbers lie as shared memory will hold them: by tile of rows, then by unit, then in_swizzled_lines(). A
// line's pieces are the unit's half steps. Each row's scale follows them all.
struct Halves {
  void* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int tile = most_tile_rows;  // or few_rows

  static constexpr int few_rows = 32;
  static constexpr int most_tile_rows = 128;
  constexpr int tile_height() const { return rows <= few_rows ? static_cast<int>(rows + 7) / 8 * 8 : tile; }
  constexpr int64_t units() const { return (columns + unit_columns - 1) / unit_columns; }
  constexpr int64_t scales_offset() const {
    // A GPU is slow to divide, and a tile is a power of two.
    return (rows <= few_rows ? tile_height() * int64_t{rows > 0} : (rows + tile - 1) & -tile) * units() *
           unit_columns * 2;
  }
  constexpr int64_t bytes() const { return scales_offset() + 4 * rows; }
};

// With a gain they are normalised as they are read; with a bias too, as a layer norm.
struct Rows {
  const float* x = nullptr;
  const float* gain = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
};

// The rows of an expert product in an order where each tile has one expert. Its spare places, at its end,
// hold -1.
struct Order {
  const int32_t* rows = nullptr;
  int sharers = 1;  // so many have one row of the input
};

inline constexpr int most_sorted_experts = 4096;
// `shape` gives the places and their tile.
void sort_by_expert(const Queue& queue, const int32_t* picks, int count, int experts, const Halves& shape,
                    int32_t* order);

// Into either or both forms. `halves` gives the shape.
void write_rows(const Queue& queue, const Rows& rows, float* floats, const Halves& halves,
                const Order& order = {});

struct Epilogue {
  const float* bias = nullptr;
  const float* residual = nullptr;
  Unary activation = Unary::none;
  Unary last_activation = Unary::none;
};

struct Product {
  Matrix weight;
  const uint8_t* multiplier = nullptr;  // of a gate; like the weight in all but its numbers
  Epilogue epilogue;
  float* y = nullptr;
  Cells cells;  // where the results go if there is no y
};

// Products of one input, in one launch.
struct Products {
  static constexpr int most = 3;

  Product each[most];
  int count = 0;
  int64_t tokens = 0;
  // For experts: each of the `tokens` has its own matrix, and `sharers` of them have one row of the input.
  const int32_t* experts = nullptr;
  int64_t sharers = 1;
  const int32_t* order = nullptr;  // of the input's rows, as in Order; only for multiply_tiles()
};

// The most rows that multiply_rows() takes, since each block holds them all: one row at under three bytes a
// column, beside its sums.
constexpr int64_t most_held_rows(int64_t columns, int shared_bytes) {
  const int most_columns = std::min(28672, (shared_bytes - (10 << 10)) / 3);
  return columns > most_columns ? 0 : std::clamp<int64_t>(16384 / columns, 1, 8);
}

// Streams the weights past a few rows. `bulk` uses sm_90's copy engine.
void multiply_rows(const Queue& queue, const Products& job, const Rows& x, bool bulk);
// For any number of rows. `warpgroups` uses sm_90a's asynchronous products.
void multiply_tiles(const Queue& queue, const Products& job, const Halves& x, float* partials,
                    bool warpgroups);
// What multiply_tiles() may need, for up to job.tokens rows.
int64_t partial_bytes(const Products& job, int multiprocessors);
bool has_warpgroup_code();
// F32 weights meet F32 rows.
void multiply_floats(const Queue& queue, const Products& job, const float* x);

// ir::MixExperts, plus the residual if there is one.
struct Mix {
  const float *x, *logits;
  const int32_t* picks;
  const float* residual;
  float* y;
  int64_t tokens, count, experts, columns;
};
void mix_experts(const Queue& queue, const Mix& job);

// Recurrences

struct Recurrence {
  float* state;
  const int32_t *sources, *targets;
  int tokens;
  const float* x;
  float* y;
};

inline constexpr int most_causal_taps = 4;
void causal_conv(const Queue& queue, const Recurrence& job, const float* filter, int taps, int channels,
                 bool silu);

struct GatedDelta : Recurrence {
  int heads, key_size, value_size, key_heads;
  float epsilon;
  const float *rates, *strengths, *scales;
};

inline constexpr int most_delta_key_size = 128;
void gated_delta(const Queue& queue, const GatedDelta& job);

// Attention

struct Attention {
  const float* queries;
  Rotations rotations;  // of the queries, if any
  const void* cache;
  float* y;
  int64_t tokens;
  int heads, kv_heads, head_size;
  float scale;
  int64_t window = 0;
  float cap = 0;
  const float* sinks = nullptr;
  bool in_bytes = false;
  // If these are null, items of `length` queries each see `keys` cells of pages of their own.
  const int32_t* positions = nullptr;
  const int32_t* table_starts = nullptr;
  const int32_t* page_table = nullptr;
  bool has_early_tables = true;  // no kernel writes them
  int64_t length = 0, keys = 0;
  bool causal = false;
  // For attend_plainly() alone.
  const float* position_queries = nullptr;
  const float* position_keys = nullptr;
};

inline constexpr int most_tiled_group = 64;
inline constexpr int most_tiled_head_size = 256;
inline constexpr int most_split_head_size = 512;
// So few are probably of different sequences, and do not fill the device by themselves.
inline constexpr int most_split_tokens = 64;
inline constexpr int split_heads = 8;  // that one block takes

constexpr int64_t attention_partial_bytes(int64_t head_size) {
  return int64_t{4} * most_split_blocks * split_heads * (padded_head_size(head_size) + 4);
}

// Several blocks share each token's cells. `bulk` uses sm_90's copy engine.
void attend_in_splits(const Queue& queue, const Attention& job, float* partials, bool bulk);
// What it needs without that.
int64_t splits_shared_bytes(int head_size);
// Neighbouring tokens share each page.
void attend_in_tiles(const Queue& queue, const Attention& job, bool warpgroups);
// A warp for each query, whatever its size.
void attend_plainly(const Queue& queue, const Attention& job);

void write_rotations(const Queue& queue, const int32_t* positions, int64_t tokens, const float* frequencies,
                     int count, float* y);
void rotate(const Queue& queue, const float* x, Rotations rotations, int64_t tokens, int heads, int head_size,
            float* y);

// Elements

// For each element of a dense result, a place in another array.
struct Walk {
  static constexpr int most_axes = 6;

  int64_t count = 0;
  int axes = 0;
  int64_t extents[most_axes] = {};
  int64_t strides[most_axes] = {};
};

void unary(const Queue& queue, Unary function, const float* x, int64_t count, float* y);
void binary(const Queue& queue, Binary function, const float* a, const float* b, const Walk& walk_of_b,
            float* y);
void copy_from(const Queue& queue, const float* x, const Walk& walk_of_x, float* y);
void copy_to(const Queue& queue, const float* x, float* y, const Walk& walk_of_y);
void reduce(const Queue& queue, Reduce function, const float* x, int64_t outer, int64_t extent, int64_t inner,
            float* y);
void gather(const Queue& queue, const float* table, const int32_t* indices, int64_t count, int64_t columns,
            float* y);
void take(const Queue& queue, const float* x, int64_t columns, const int32_t* indices, int64_t rows,
          int64_t count, float* y);
void top_k(const Queue& queue, const float* x, int64_t rows, int64_t columns, int64_t count, void* room,
           int32_t* indices);
int64_t top_k_room(int64_t rows, int64_t columns, int64_t count);

// Words between pinned memory and the device, in a kernel: a recording starts that sooner than a copy.
struct Transfers {
  static constexpr int most = 8;

  struct {
    const void* source;
    void* target;
    int64_t words;
  } each[most] = {};
  int count = 0;
};

void transfer(const Queue& queue, const Transfers& job);

// Windows

// ir::WindowGrid.
struct Grid {
  struct Axis {
    int64_t extent, places;
    int size, stride, pad, dilation;

    // Where a tap of the window at `place` lies, or -1 in the padding.
    constexpr int64_t source_of(int64_t place, int64_t tap) const {
      const int64_t source = place * stride + tap * dilation - pad;
      return source < 0 || source >= extent ? -1 : source;
    }
  };

  Axis down, across;
  int64_t batch, channels;
};

void windows(const Queue& queue, const Grid& grid, const float* image, float fill, float* y);
void overlap_add(const Queue& queue, const Grid& grid, const float* x, float* image);
void depthwise_conv(const Queue& queue, const Grid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* y);

}  // namespace quern::cuda
