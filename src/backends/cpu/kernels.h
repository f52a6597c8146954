// What each variant compiles for its instruction set. The rest of the backend is built once, for any
// processor.
//
// Every sum's order follows from shapes and positions alone. So no result depends on the thread count, on how
// work is split, on what else is in the batch, or on whether weights are packed.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/numbers.h"
#include "ir/ops.h"

namespace quern::cpu {

extern const std::string_view variant_name;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

// A matrix of floats in either or both of the forms that its readers need.
struct ActivationBlock;
struct Activations {
  float* values = nullptr;            // dense
  ActivationBlock* blocks = nullptr;  // quantised to 8 bits; then 32 divides the columns
  int64_t rows = 0;
  int64_t columns = 0;
};

int64_t quantised_bytes(int64_t rows, int64_t columns);

// Weights

// Products go by strips of this many weight rows, which make one block of their output.
inline constexpr int64_t strip_rows = 32;

struct Matrix {
  const Format* format = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  bool packed = false;  // otherwise as in the file
  const uint8_t* data = nullptr;

  int64_t row_bytes() const { return format->bytes_for(columns); }
  int64_t strips() const { return divide_up(rows, strip_rows); }
  int64_t strip_bytes() const { return strip_rows * row_bytes(); }
};

// Packs rows in file layout into whole strips, of the same size but for the padding of the last.
void pack(const Format& format, int64_t columns, const uint8_t* rows, int64_t row_count, uint8_t* strips);
// `workspace` holds a row's bytes.
void decode_row(const Matrix& matrix, int64_t row, float* values, uint8_t* workspace);

// Products

// kit::Epilogue, with its operands found.
struct Epilogue {
  const float* bias = nullptr;
  std::optional<ir::Unary::Function> activation;
  const float* residual = nullptr;
  std::optional<ir::Unary::Function> last_activation;
};

// A unit of work is one strip times a group of input rows.
struct Product {
  Activations input;
  Matrix weight;
  Matrix multiplier;  // with no format if there is none
  Epilogue epilogue;
  Activations output;
  bool streams = false;  // there is one row, and it meets the packed weights as they come from memory
  // If set, the input is an image, and its rows are these windows of it. The weight is then in a float
  // format.
  const ir::WindowGrid* windows = nullptr;
  const int32_t* output_rows = nullptr;  // if set, where each row of floats goes
};

// How a product divides.
struct ProductPlan {
  ProductPlan(const Matrix& weight, const Matrix& multiplier, int64_t rows);

  int64_t group_rows;   // a multiple of every variant's tiles
  int64_t pass_strips;  // these share each piece of input while it is in cache
  bool all_floats;
  bool by_rows = false;  // the weights stay in each thread's cache, and threads take different rows
};

int64_t product_workspace_bytes(const Matrix& weight, const Matrix& multiplier, int64_t taps = 0);
void run_product(const Product& product, Range units, uint8_t* workspace);

// For float weights. A unit of work is one strip times a band of an image's lines.
bool suits_winograd(const ir::Window& window, const ir::Type& image);
int64_t winograd_bands(const ir::WindowGrid& grid);
int64_t winograd_workspace_bytes(const Matrix& weight, int64_t places_across);
void run_winograd(const Product& job, Range units, uint8_t* workspace);

// Windows

// Copies the window at `place` into one row of taps x channels.
void copy_window(const ir::WindowGrid& grid, const float* image, int64_t place, float fill, float* row);
// Computes one row of the image from the rows of the windows that cover it.
void overlap_add(const ir::WindowGrid& grid, const float* windows, int64_t row, float* target);
void pool(ir::Pool::Function function, const ir::WindowGrid& grid, const float* image, int64_t place,
          float* target);

// A unit of work is up to this many places of one line.
inline constexpr int64_t depthwise_unit_places = 56;
void depthwise_conv(const ir::WindowGrid& grid, const float* image, const float* filter,
                    const Epilogue& epilogue, float* output, Range units);

// Attention

// A head's part of a page is its keys, transposed, and then its values, each row padded. A cache holds F16.
// In bytes it holds codes, and then a float for each 32: the keys' by block and cell, the values' in order.
struct CacheLayout {
  int64_t heads = 0;
  int64_t head_size = 0;
  bool in_bytes = false;

  int64_t padded_size() const { return round_up(head_size, 16); }
  int64_t keys_size() const { return head_size * ir::page_tokens; }
  int64_t head_total() const { return keys_size() + padded_size() * ir::page_tokens; }
  int64_t offset(int64_t page, int64_t head) const {
    return (page * heads + head) * (in_bytes ? head_total() / 16 * 9 : head_total());
  }
  // A softmax in progress: the weighted values, then the highest score and the sum of the weights.
  int64_t partial_floats() const { return padded_size() + 16; }
};

struct CacheWrite {
  CacheLayout layout;
  uint16_t* cache = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  const int32_t* slots = nullptr;
};

void write_cache(const CacheWrite& write, int64_t head, Range tokens);

// Positions are attended in segments of this many, which are then merged in order.
inline constexpr int64_t segment_tokens = 4 * ir::page_tokens;
inline constexpr int64_t most_attention_tokens = 16;  // in one call of attend()

struct Attention {
  ir::Attention op;
  CacheLayout layout;
  int64_t heads = 0;
  const float* queries = nullptr;
  const uint16_t* cache = nullptr;
  const int32_t* positions = nullptr;
  const int32_t* table_starts = nullptr;
  const int32_t* page_table = nullptr;
  Activations output;         // quantised only if 32 divides the head size
  float* partials = nullptr;  // [tokens, heads, segments], for the two-step form
  int64_t segments = 0;
  const float* sinks = nullptr;

  int64_t group() const { return heads / layout.heads; }
};

int64_t attention_workspace_bytes(const CacheLayout& layout, int64_t heads);
void attend(const Attention& job, int64_t kv_head, Range tokens, uint8_t* workspace);
// The same in two steps, so that threads can share a few tokens.
void attend_segment(const Attention& job, int64_t kv_head, int64_t token, int64_t segment,
                    uint8_t* workspace);
void merge_segments(const Attention& job, Range rows, uint8_t* workspace);  // row = token x heads + head

// ir::FullAttention. Keys and values are first copied into pages like a cache's, but of floats.
struct FullAttention {
  ir::FullAttention op;
  CacheLayout layout;
  int64_t heads = 0;
  int64_t length = 0;  // of the queries of one item of the batch
  int64_t keys = 0;
  const float* queries = nullptr;
  const float* pages = nullptr;
  const float* position_queries = nullptr;
  const float* position_pages = nullptr;
  Activations output;  // quantised only if 32 divides the head size
};

inline constexpr int64_t full_attention_rows = 48;  // in one call of attend_fully()

// Fills one head's part of a page from `count` rows of [heads, size], and zeros. `values` may be null.
void fill_page(const CacheLayout& layout, const float* keys, const float* values, int64_t count, float* page);
int64_t full_attention_workspace_bytes(const CacheLayout& layout);
void attend_fully(const FullAttention& job, int64_t item, int64_t head, Range rows, uint8_t* workspace);

// Recurrences

struct Recurrence {
  float* state = nullptr;
  const int32_t* sources = nullptr;
  const int32_t* targets = nullptr;
  int64_t tokens = 0;
  const float* x = nullptr;
  float* y = nullptr;
};

void causal_conv(const Recurrence& job, const float* filter, int64_t taps, int64_t width, bool silu,
                 Range channels);

// A head's state lies in blocks of this many columns.
inline constexpr int64_t delta_columns = 32;

struct GatedDelta : Recurrence {
  ir::GatedDelta::Heads heads;
  float epsilon;
  const float *rates, *strengths, *scales;
};

int64_t gated_delta_workspace_bytes(int64_t key_size);
void gated_delta(const GatedDelta& job, int64_t head, uint8_t* workspace);

// Work on one row

// The residual, which may be null, plus each of x's rows times its weight.
void mix_rows(const float* x, std::span<const float> weights, const float* residual, float* y,
              int64_t columns);

// With a bias it is a layer norm; without, an RMS norm.
void normalise(const float* x, const float* gain, const float* bias, float epsilon, const Activations& output,
               int64_t row);
void write_row(const float* x, const Activations& output, int64_t row);
void unary(ir::Unary::Function function, const float* x, float* y, int64_t count);
// `b` is `count` numbers, or with `b_is_one` a single one.
void binary(ir::Binary::Function function, const float* a, const float* b, bool b_is_one, float* y,
            int64_t count);
float reduce(ir::Reduce::Function function, const float* x, int64_t count);
// Down `rows` rows that lie `stride` apart, for at most strip_rows columns.
void reduce_down(ir::Reduce::Function function, const float* x, int64_t rows, int64_t stride, float* y,
                 int64_t columns);
void top_k(const float* x, int64_t columns, int32_t* indices, int64_t count);
void rotate(const float* x, const float* rotations, int64_t rotated, float* y, int64_t heads,
            int64_t head_size);

}  // namespace quern::cpu
