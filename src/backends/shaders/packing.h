// The layout of weights, which slang/weights.slang reads. Packing only moves bits.
//
// A unit is 32 columns of a row, and a panel is eight rows. A panel holds, one after the other: its units'
// low bits, in quads of 16 bytes; their high bits; its groups' scales; and its blocks' scales. In each, the
// eight rows' pieces lie side by side. The codes of four neighbouring columns lie in the four bytes of one
// word, so that a shift and a mask give them all.
//
// That is for plain formats. Any other keeps its file's fields, in quant/fields.h's panels, for
// slang/fields.slang.
#pragma once

#include <cstdint>
#include <vector>

#include "base/numbers.h"
#include "quant/format.h"

namespace quern::shaders {

inline constexpr int64_t unit_columns = 32;
inline constexpr int64_t panel_rows = 8;

struct Matrix {
  const Format* format = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t units() const { return divide_up(columns, unit_columns); }
  int64_t panel_words() const {
    return round_up(panel_rows * format->bytes_for(units() * unit_columns), 16) / 4;
  }
  int64_t words() const { return divide_up(rows, panel_rows) * panel_words(); }
};

// Packs `rows`, which are in the file's layout, as panels at `target`.
void pack(const Matrix& matrix, const uint8_t* rows, uint8_t* target);

// The format as the shaders' constants 1 to 10.
std::vector<uint32_t> constants_of(const Format& format);
// If it is not plain, as those from 15.
std::vector<uint32_t> field_constants_of(const Format& format);

}  // namespace quern::shaders
