// The packed layout of weights: what a tensor core's A operand wants, in aligned planes.
//
// A tile is 16 rows, and a unit is 64 of a tile's columns. A warp loads a unit with one or a few 16-byte
// loads a lane, and turns it into 16 registers of two F16s each: four steps of a 16 x 16 product. A unit
// holds its codes' low bits, then their high bits, then its scales. A chunk is the 2 or 3 KiB of units that
// are fetched together, followed by any scales that they share. Nothing is rounded, and only six-bit scales
// are widened, to bytes. F32 weights stay as they are in the file.
//
// A tile of a format that is not plain is a panel, as quant/fields.h has it, and a chunk is 256 columns of
// that.
#pragma once

#include <cstdint>

#include "quant/format.h"

namespace quern::cuda {

inline constexpr int tile_rows = 16;
inline constexpr int unit_columns = 64;

constexpr int low_bits(const Format& format) { return format.quantised() ? format.low.bits : 16; }
constexpr bool has_shared_scales(const Format& format) { return format.group_scales != GroupScales::none; }
constexpr int high_offset(const Format& format) { return 128 * low_bits(format); }
constexpr int scales_offset(const Format& format) { return high_offset(format) + 128 * format.high.bits; }
// For each pair of rows, r and r + 8.
constexpr int scale_bytes(const Format& format) {
  return !format.quantised() ? 0 : format.has_minimum() && !has_shared_scales(format) ? 16 : 8;
}
constexpr int shared_scale_bytes(const Format& format) {
  return !has_shared_scales(format) ? 0 : format.has_minimum() ? 8 : 4;
}
constexpr int unit_bytes(const Format& format) { return scales_offset(format) + 8 * scale_bytes(format); }
constexpr int chunk_units(const Format& format) { return format.is_plain() ? 16 / low_bits(format) : 4; }
constexpr int shared_scales_offset(const Format& format) { return chunk_units(format) * unit_bytes(format); }
constexpr int chunk_bytes(const Format& format) {
  if (!format.is_plain()) return tile_rows * static_cast<int>(format.bytes_for(4 * unit_columns));
  return shared_scales_offset(format) + 8 * shared_scale_bytes(format);
}
// In its tile.
constexpr int64_t unit_offset(const Format& format, int64_t unit) {
  if (!format.is_plain()) return tile_rows * format.bytes_for(unit * unit_columns);
  return unit / chunk_units(format) * chunk_bytes(format) + unit % chunk_units(format) * unit_bytes(format);
}

static_assert(format::all[0] == &format::f32);
static_assert(std::ranges::is_partitioned(format::all, &Format::is_plain));
inline constexpr int plain_formats = std::ranges::count_if(format::all, &Format::is_plain);

// A matrix on the device, or one of a stack of experts.
struct Matrix {
  const uint8_t* data = nullptr;
  int format = -1;  // its place in format::all; -1 if there is no matrix
  int units = 0;    // of a tile
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t tile_bytes = 0;
  const uint32_t* grid = nullptr;  // grid_of() the format

  constexpr int64_t tiles() const { return (rows + tile_rows - 1) / tile_rows; }
  constexpr bool packed() const { return format > 0; }
  constexpr bool plain() const { return format < plain_formats; }
  constexpr int64_t bytes() const { return packed() ? tiles() * tile_bytes : 4 * rows * columns; }
};

constexpr Matrix matrix_of(const Format& format, int64_t rows, int64_t columns) {
  int index = 0;
  while (format::all[index] != &format) ++index;
  const int64_t units = (columns + unit_columns - 1) / unit_columns;
  return {nullptr, index, static_cast<int>(units), rows, columns, unit_offset(format, units)};
}

}  // namespace quern::cuda
