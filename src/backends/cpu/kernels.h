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

// kit::FusedProduct, with its operands found. A unit of work is one strip times a group of input rows.
struct Product {
  Activations input;
  Matrix weight;
  Matrix multiplier;  // with no format if there is none
  const float* bias = nullptr;
  std::optional<ir::Unary::Function> activation;
  const float* residual = nullptr;
  Activations output;
};

inline constexpr int64_t product_group_rows = 264;  // a multiple of every variant's tiles
inline constexpr int64_t strips_per_pass = 4;       // these share each piece of input while it is in cache

int64_t product_workspace_bytes(const Matrix& weight, const Matrix& multiplier);
void run_product(const Product& product, Range units, uint8_t* workspace);

// Attention

// A head's part of a page is its keys, transposed, and then its values, each row padded; all in F16.
struct CacheLayout {
  int64_t heads = 0;
  int64_t head_size = 0;

  int64_t padded_size() const { return round_up(head_size, 16); }
  int64_t keys_halves() const { return head_size * ir::page_tokens; }
  int64_t head_halves() const { return keys_halves() + padded_size() * ir::page_tokens; }
  int64_t offset(int64_t page, int64_t head) const { return (page * heads + head) * head_halves(); }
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

  int64_t group() const { return heads / layout.heads; }
};

int64_t attention_workspace_bytes(const CacheLayout& layout, int64_t heads);
void attend(const Attention& job, int64_t kv_head, Range tokens, uint8_t* workspace);
// The same in two steps, so that threads can share a few tokens.
void attend_segment(const Attention& job, int64_t kv_head, int64_t token, int64_t segment,
                    uint8_t* workspace);
void merge_segments(const Attention& job, Range rows, uint8_t* workspace);  // row = token x heads + head

// Work on one row

// With a bias it is a layer norm; without, an RMS norm.
void normalise(const float* x, const float* gain, const float* bias, float epsilon, const Activations& output,
               int64_t row);
void write_row(const float* x, const Activations& output, int64_t row);
void unary(ir::Unary::Function function, const float* x, float* y, int64_t count);
// `b` is `count` numbers, or with `b_is_one` a single one.
void binary(ir::Binary::Function function, const float* a, const float* b, bool b_is_one, float* y,
            int64_t count);
float reduce(ir::Reduce::Function function, const float* x, int64_t count);
void rotate(const float* x, const float* rotations, int64_t rotated, float* y, int64_t heads,
            int64_t head_size);

}  // namespace quern::cpu
