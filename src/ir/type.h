// What a value in a graph is. A type has no strides and no address: layout is a backend's own business.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "quant/format.h"

namespace quern::ir {

// A value, and the node that makes it: its place in the graph.
using Id = int32_t;
inline constexpr Id no_value = -1;

inline constexpr size_t highest_rank = 6;
inline constexpr int64_t most_elements = int64_t{1} << 34;  // not counting a symbol

// Outermost first. Only that axis may depend on a symbol, so every stride is a constant.
using Shape = std::vector<Dim>;

enum class Kind : uint8_t {
  floats,
  indices,   // 32-bit integers: a graph's inputs, or what top_k picks
  weight,    // stays in its format, so only products and gathers read it
  kv_cache,  // lives across runs: [pages, heads, head size]
  state,     // floats that live across runs: [slots, ...]
};

// The tokens in one page of a KV cache.
inline constexpr int64_t page_tokens = 64;

// A dense tensor as three axes, of which the middle one is of interest.
struct Around {
  int64_t outer;
  int64_t extent;
  int64_t inner;
};

struct Type {
  Kind kind = Kind::floats;
  Shape shape;
  int64_t below = 0;  // indices that a graph computes are below this; 0 for an input's, which each run checks
  bool in_bytes = false;  // of a cache: a device may round it to 8 bits

  size_t rank() const { return shape.size(); }
  // The product of the axes after this one.
  int64_t inner(size_t axis = 0) const;
  int64_t elements(Sizes sizes) const { return shape[0].at(sizes) * inner(); }
  Around around(size_t axis, Sizes sizes) const;
  // A tensor as a matrix, whose rows lie along the last axis.
  int64_t columns() const { return shape.back().constant; }
  int64_t rows(Sizes sizes) const { return elements(sizes) / columns(); }
  // Floats and indices are arrays of four-byte elements, which can enter and leave a graph.
  bool dense() const { return kind == Kind::floats || kind == Kind::indices; }
  bool kept() const { return kind == Kind::kv_cache || kind == Kind::state; }
  bool operator==(const Type&) const = default;
};

// "floats[$0, 576]"
std::string to_string(const Type& type);

}  // namespace quern::ir
