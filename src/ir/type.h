// What a value in a graph is. A type has no strides and no address: layout is a backend's own business.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "quant/format.h"

namespace quern::ir {

// A value, and the node that makes it: its place in the graph.
using Id = int32_t;
inline constexpr Id no_value = -1;

// One number for each of a graph's symbols.
using Sizes = std::span<const int64_t>;

inline constexpr size_t highest_rank = 6;
inline constexpr int64_t largest_symbol = int64_t{1} << 24;
inline constexpr int64_t most_elements = int64_t{1} << 34;  // not counting a symbolic axis

// An extent: a constant, or a symbol that each instance bounds and each run sets.
struct Dim {
  int64_t constant = 0;
  int32_t symbol = -1;

  Dim() = default;
  Dim(int64_t extent) : constant(extent) {}
  static Dim of_symbol(int32_t index) {
    Dim dim;
    dim.symbol = index;
    return dim;
  }

  bool fixed() const { return symbol < 0; }
  int64_t at(Sizes sizes) const { return fixed() ? constant : sizes[symbol]; }
  bool operator==(const Dim&) const = default;
};

// Outermost first. Only that axis may be a symbol, so every stride is a constant.
using Shape = std::vector<Dim>;

enum class Kind : uint8_t {
  floats,
  indices,   // 32-bit integers; only a graph's inputs have them
  weight,    // a matrix that only products and gathers read
  kv_cache,  // state that lives across runs: [pages, heads, head size]
};

// The tokens in one page of a KV cache.
inline constexpr int64_t page_tokens = 64;

struct Type {
  Kind kind = Kind::floats;
  Shape shape;

  size_t rank() const { return shape.size(); }
  // The product of all axes but the first.
  int64_t inner() const;
  int64_t elements(Sizes sizes) const { return shape[0].at(sizes) * inner(); }
  // A tensor as a matrix, whose rows lie along the last axis.
  int64_t columns() const { return shape.back().constant; }
  int64_t rows(Sizes sizes) const { return elements(sizes) / columns(); }
  bool operator==(const Type&) const = default;
};

// "floats[$0, 576]"
std::string to_string(const Type& type);

}  // namespace quern::ir
