// The packed layout of weights, and how a kernel reads a block format from it.
//
// A panel, as quant/fields.h has it, is two vectors' worth of rows. So a load puts one row in each lane and
// no sum crosses lanes; and packing only moves bytes, which makes it quick, lossless, and the same for every
// format.
#pragma once

#include "backends/cpu/kernels/activations.h"
#include "quant/fields.h"
#include "quant/grids.h"

namespace quern::cpu {

inline constexpr int panel_vectors = 2;
inline constexpr int panel_rows = panel_vectors * lanes;
inline constexpr int panels_per_strip = strip_rows / panel_rows;

// All that an integer product needs to know about a format, once its codes are bytes.
struct Arithmetic {
  int code_bits;
  int zero;
  int group_values;
  bool has_minimum;
  // Each code is multiplied by its group's small scale, so that a block has one sum to scale.
  bool scales_codes;

  constexpr int groups() const { return block_columns / group_values; }
  constexpr int sums() const { return scales_codes ? 1 : groups(); }
};

constexpr Arithmetic arithmetic_of(const Format& format) {
  // A wide dot takes any unsigned byte, so 8-bit levels are moved up by 128. So they are if bytes are split.
  // Otherwise they stay signed.
  constexpr bool takes_any_byte = QUERN_HAS_WIDE_DOT + QUERN_SPLITS_BYTES > 0;
  const bool stays_signed = format.level_bits() == 8 && !takes_any_byte;
  return {QUERN_HAS_WIDE_DOT ? 8 : format.level_bits(), stays_signed ? 0 : format.level_zero(),
          format.group_values, format.has_minimum(),
          QUERN_HAS_WIDE_DOT != 0 && format.group_scales == GroupScales::integers && format.has_minimum()};
}

#ifdef QUERN_HAS_SHORT_LOOK_UP
using GridTable = const uint16_t*;
inline GridTable grid_table(const Format& format) { return short_grid_of(format).data(); }
#else
using GridTable = const uint32_t*;
inline GridTable grid_table(const Format& format) { return grid_of(format).data(); }
#endif

// A source for Fields: one of a panel's two vectors of rows.
struct PanelSide {
  using Word = U32;
  using Float = F32;

  const uint8_t* block;
  int side;
  GridTable grid;

  QUERN_INLINE U32 word(uint32_t offset) const { return load_unaligned<U32>(at(offset, 4)); }
  template <int Bytes>
  QUERN_INLINE U32 narrow(int offset) const {
    return Bytes == 1 ? load_u8(at(offset, 1)) : load_u16(at(offset, 2));
  }
  QUERN_INLINE F32 half(int offset) const { return load_f16(at(offset, 2)); }
#ifdef QUERN_HAS_SHORT_LOOK_UP
  template <int Count>
  QUERN_INLINE U32 short_entries(U32 codes) const {
    return look_up_shorts<Count>(grid, codes);
  }
#else
  QUERN_INLINE U32 grid_entry(U32 codes) const { return gather(grid, codes); }
#endif

  template <ByteTable Table>
  QUERN_INLINE static U32 look_up(U32 codes) {
    static constexpr auto table = std::bit_cast<std::array<int8_t, 16>>(Table);
    return look_up_bytes(table.data(), codes);
  }
  QUERN_INLINE static I32 to_int(U32 word) { return as<I32>(word); }
  QUERN_INLINE static F32 with_bits(U32 word) { return as<F32>(word); }
  QUERN_INLINE static F32 to_float(I32 number) { return cpu::to_float(number); }
  QUERN_INLINE static F32 widen(U32 halves) {
    const auto packed = __builtin_convertvector(halves, Vector<uint16_t, lanes>);
    return load_f16(&packed);
  }

 private:
  QUERN_INLINE const uint8_t* at(size_t offset, int bytes) const {
    return block + offset * panel_rows + side * lanes * bytes;
  }
};

// 32 columns of a panel, with their codes as A has them. `side` picks one of its two vectors of rows.
template <const Format& F, Arithmetic A>
struct PackedBlock {
  const uint8_t* data;       // of the format's block
  const uint8_t* code_data;  // the same, but its loads need not be shared with other runs'
  GridTable grid;
  int index = 0;  // among the runs of 32 in it

  // Four codes of each row.
  QUERN_INLINE U32 codes(int step, int side) const {
    const U32 levels = fields(code_data, side).template levels<A.zero>(index * block_columns, step);
    if constexpr (A.scales_codes) {
      using Pairs = Vector<uint16_t, 2 * lanes>;
      static_assert(F.zero == 0 && F.code_bits() + F.scales.bits <= 8);
      const U32 factor = fields(data, side).group_factor((index * block_columns + 4 * step) / F.group_values);
      return as<U32>(as<Pairs>(levels) * as<Pairs>(factor | factor << 16));
    }
    return levels;
  }

  // The low or the high four bits of each.
  QUERN_INLINE U32 nibbles(int step, int high, int side) const {
    return codes(step, side) >> 4 * high & each_byte(0x0F);
  }

  QUERN_INLINE U32 unsigned_codes(int step, int side) const {
#if !QUERN_HAS_WIDE_DOT && !QUERN_SPLITS_BYTES && !QUERN_HAS_SIGNED_DOT
    if constexpr (A.code_bits == 8) return magnitudes(codes(step, side));
#endif
    return codes(step, side);
  }

  QUERN_INLINE F32 scale(int group, int side) const {
    if constexpr (A.scales_codes) return fields(data, side).block_scale();
    return fields(data, side).scale(index * A.groups() + group);
  }
  QUERN_INLINE F32 minimum(int group, int side) const {
    return fields(data, side).minimum(index * A.groups() + group);
  }

 private:
  QUERN_INLINE Fields<F, PanelSide> fields(const uint8_t* start, int side) const {
    return {{start, side, grid}};
  }
};

// One column of a panel in a float format.
template <const Format& F>
QUERN_INLINE F32 packed_floats(const uint8_t* panel, int64_t column, int side) {
  const uint8_t* source = panel + (column * panel_rows + side * lanes) * F.block_bytes;
  if constexpr (F.encoding == Encoding::f16) return load_f16(source);
  if constexpr (F.encoding == Encoding::bf16) return as<F32>(load_u16(source) << 16);
  return load_unaligned<F32>(source);
}

// make.operator()<F>() for a format known only at run time. Every format in the list gets its kernels so.
template <class Make>
auto for_format(const Format& format, Make /*make*/) {
  static constexpr auto table = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{Make().template operator()<*format::all[Index]>()...};
  }(std::make_index_sequence<format::all.size()>());
  return table[std::ranges::find(format::all, &format) - format::all.begin()];
}

}  // namespace quern::cpu
