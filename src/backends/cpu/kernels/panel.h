// The packed layout of weights, and how a kernel reads a block format from it.
//
// A panel is two vectors' worth of rows, transposed: a field that lies at byte `offset` of a row in the file
// lies at offset x panel_rows in the panel, with every row's copy side by side. Fields are F16 scales,
// floats, or four bytes of codes. So a load puts one row in each lane and no sum crosses lanes; and packing
// only moves bytes, which makes it quick, lossless, and the same for every format.
#pragma once

#include "backends/cpu/kernels/activations.h"

namespace quern::cpu {

inline constexpr int panel_vectors = 2;
inline constexpr int panel_rows = panel_vectors * lanes;
inline constexpr int panels_per_strip = strip_rows / panel_rows;

// The size of the field at this offset of a block.
constexpr int field_bytes(const Format& format, int offset) {
  if (!format.quantised()) return format.block_bytes;
  return offset == format.scale_offset || offset == format.minimum_offset ? 2 : 4;
}

// All that an integer product needs to know about a format, once its codes are bytes.
struct Arithmetic {
  int code_bits;
  int zero;
  int group_values;
  bool has_minimum;

  constexpr int groups() const { return block_columns / group_values; }
};

constexpr Arithmetic arithmetic_of(const Format& format) {
  const bool signed_codes = format.code_bits() == 8 || format.has_levels;
  // A wide dot takes any unsigned byte, so signed codes are moved up by 128. So they are if bytes are split.
  // Otherwise they stay signed.
  if (QUERN_HAS_WIDE_DOT)
    return {8, signed_codes ? 128 : format.zero, format.group_values, format.has_minimum()};
  return {signed_codes ? 8 : format.code_bits(), signed_codes && QUERN_SPLITS_BYTES ? 128 : format.zero,
          format.group_values, format.has_minimum()};
}

// 32 columns of a panel. `side` picks one of its two vectors of rows.
template <const Format& F>
struct PackedBlock {
  const uint8_t* data;       // of the format's block
  const uint8_t* code_data;  // the same, but its loads need not be shared with other runs'
  int index = 0;             // among the runs of 32 in it

  // Four codes of each row.
  QUERN_INLINE U32 codes(int step, int side) const {
    const int code = index * block_columns + 4 * step;
    U32 bytes = words(F.low.byte_of(code), side, code_data);
    if constexpr (F.low.bits < 8) bytes = bytes >> F.low.shift_of(code) & each_byte(F.low.mask());
    if constexpr (F.high.bits > 0 && F.high.run == 1) {
      // Neighbouring codes have neighbouring bits here: the product spreads four of them, one to a byte.
      bytes |= (words(F.high.offset, side) >> code & 15) * (0x00204081U << F.low.bits) &
               each_byte(1 << F.low.bits);
    } else if constexpr (F.high.bits > 0) {
      const U32 high = words(F.high.byte_of(code), side, code_data);
      const int shift = F.high.shift_of(code) - F.low.bits;
      bytes |= (shift >= 0 ? high >> shift : high << -shift) & each_byte(F.high.mask() << F.low.bits);
    }
    if constexpr (F.has_levels) bytes = look_up_bytes(F.levels.data(), bytes);
    if constexpr (arithmetic_of(F).zero == 128) bytes ^= each_byte(0x80);
    return bytes;
  }

  // The low or the high four bits of each.
  QUERN_INLINE U32 nibbles(int step, int high, int side) const {
    return codes(step, side) >> 4 * high & each_byte(0x0F);
  }

  QUERN_INLINE U32 unsigned_codes(int step, int side) const {
#if !QUERN_HAS_WIDE_DOT && !QUERN_SPLITS_BYTES
    if constexpr (arithmetic_of(F).code_bits == 8) return magnitudes(codes(step, side));
#endif
    return codes(step, side);
  }

  // An F16 times a small integer is exact in a float.
  QUERN_INLINE F32 scale(int group, int side) const {
    const F32 whole = halves(F.scale_offset, side);
    if constexpr (F.group_scales == GroupScales::signed_bytes) {
      const int byte = index * arithmetic_of(F).groups() + group;
      const U32 bytes = words(F.group_scales_offset + byte - byte % 4, side);
      return whole * to_float(as<I32>(bytes << (24 - byte % 4 * 8)) >> 24);
    }
    if constexpr (F.group_scales == GroupScales::six_bit_pairs) return whole * six_bits(0, side);
    return whole;
  }

  // What is added to every value.
  QUERN_INLINE F32 minimum(int side) const {
    const F32 whole = halves(F.minimum_offset, side);
    if constexpr (F.group_scales == GroupScales::six_bit_pairs) return -whole * six_bits(1, side);
    return whole;
  }

 private:
  static constexpr uint32_t each_byte(int value) { return 0x01010101U * value; }

  QUERN_INLINE U32 words(int offset, int side) const { return words(offset, side, data); }
  QUERN_INLINE static U32 words(int offset, int side, const uint8_t* start) {
    return load_unaligned<U32>(start + offset * panel_rows + side * lanes * 4);
  }

  QUERN_INLINE F32 halves(int offset, int side) const {
    return load_f16(data + offset * panel_rows + side * lanes * 2);
  }

  // The first word holds four scales and the second four minimums, in each byte's low six bits. The other
  // four of each have their top two bits there too, and their low four in the third word.
  QUERN_INLINE F32 six_bits(int which, int side) const {
    U32 bytes = words(F.group_scales_offset + 4 * which, side);
    if (index >= 4) {
      const U32 low = words(F.group_scales_offset + 8, side) >> 4 * which;
      bytes = (low & each_byte(0x0F)) | (bytes >> 2 & each_byte(0x30));
    }
    return to_float(as<I32>(bytes >> index % 4 * 8 & 63));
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
