// Reads levels and scales from a block's fields, as its descriptor says. It is written once, for scalars,
// vectors of rows and CUDA threads; slang/fields.slang is its twin for shaders.
//
// A `Source` has the types Word, Int and Float, and gives:
//   word(offset), narrow<Bytes>(offset), half(offset)  the field that starts at this byte of the block
//   grid_entry(code), or else short_entries<Count>(two codes)   see grids.h; a half of the word for each
//   look_up<Table>(codes)                              four bytes of a table of sixteen
//   to_int(Word), with_bits(Word)                      the same bits as an Int, or a Float
//   to_float(Int), widen(Word)                         the value of an integer, or of an F16
#pragma once

#include <cstring>

#include "quant/format.h"

#ifdef __CUDACC__
#define QUERN_FIELDS_INLINE __device__ __forceinline__
#else
#define QUERN_FIELDS_INLINE [[gnu::always_inline]] inline
#endif

namespace quern {

constexpr uint32_t each_byte(int value) { return 0x01010101U * static_cast<uint32_t>(value); }

// A block is a row of fields: words of four bytes, but for F16 scales and what lies before the first word.
constexpr int field_bytes(const Format& format, int offset) {
  if (!format.quantised()) return format.block_bytes;
  if (offset == format.scale_offset || offset == format.minimum_offset) return 2;
  const int odd_bytes = (format.low.offset - offset) & 3;
  return odd_bytes == 0 ? 4 : odd_bytes;
}

// A panel holds several rows' blocks, transposed: a field that lies at byte `offset` of a row lies at
// offset x `rows`, with every row's copy side by side. Calls move(offset in the row, offset in the panel,
// bytes) for each field of one row.
constexpr void for_each_field(const Format& format, int64_t row_bytes, int rows, int row, auto move) {
  for (int64_t block = 0; block < row_bytes; block += format.block_bytes) {
    for (int offset = 0, size = 0; offset < format.block_bytes; offset += size) {
      size = field_bytes(format, offset);
      move(block + offset, (block + offset) * rows + row * size, size);
    }
  }
}

// Sizes that the compiler knows spare a call.
inline void copy_field(uint8_t* target, const uint8_t* source, int size) {
  size == 4   ? std::memcpy(target, source, 4)
  : size == 2 ? std::memcpy(target, source, 2)
              : std::memcpy(target, source, 1);
}

// Sixteen bytes, the first in the lowest bits.
struct ByteTable {
  uint32_t words[4];
};

constexpr ByteTable levels_plus(const Format& format, int zero) {
  ByteTable table = {};
  for (int code = 0; code < 16; ++code)
    table.words[code / 4] |= static_cast<uint32_t>((format.levels[code] + zero) & 0xFF) << code % 4 * 8;
  return table;
}

// By a level's place in a grid format's `levels`, plus 8 if its sign applies.
constexpr ByteTable signed_levels_plus(Format format, int zero) {
  for (int place = 0; place < 8; ++place) {
    const int8_t level = format.levels[place];
    format.levels[8 + place] = static_cast<int8_t>(format.signs.bits == 1 ? level - 2 : -level);
  }
  return levels_plus(format, zero);
}

template <const Format& F, class Source>
struct Fields {
  using Word = typename Source::Word;
  using Float = typename Source::Float;

  Source source;

  // The levels of the four columns from first + 4 x step, a byte each, plus `Zero`. That is at least
  // level_zero(), or for 8-bit levels 0. `first` is a multiple of 16.
  template <int Zero>
  QUERN_FIELDS_INLINE Word levels(uint32_t first, uint32_t step) const {
    constexpr uint32_t more = each_byte(Zero - F.zero);
    const uint32_t column = first + 4 * step;
    if constexpr (F.coding == Coding::grid && requires { source.template short_entries<64>(Word{}); }) {
      return from_short_grid<Zero>(first, step);
    } else if constexpr (F.coding == Coding::grid) {
      return from_grid<Zero>(first, step);
    } else if constexpr (F.coding == Coding::trits) {
      return trits(column) + more;
    } else if constexpr (F.coding == Coding::table) {
      return Source::template look_up<levels_plus(F, Zero)>(four<F.low, 0>(column));
    } else if constexpr (F.low.bits == 8) {
      return four<F.low, 0>(column) ^ more;
    } else if constexpr (F.high.bits > 0) {
      return (four<F.low, 0>(column) | four<F.high, F.low.bits>(column)) + more;
    } else {
      return four<F.low, F.coding == Coding::doubled ? 1 : 0>(column) + more;
    }
  }

  // An F16 times a small integer is exact in a float.
  QUERN_FIELDS_INLINE Float scale(uint32_t group) const {
    if constexpr (F.group_scales == GroupScales::none) {
      return block_scale();
    } else if constexpr (F.group_scales == GroupScales::signed_bytes) {
      const Word top = word_at<F.scales>(8 * group) << (24 - group % 4 * 8);
      return block_scale() * Source::to_float(Source::to_int(top) >> 24);
    } else if constexpr (F.group_scales == GroupScales::six_bit_pairs) {
      return block_scale() * six_bits(0, group);
    } else if constexpr (F.group_scales == GroupScales::integers) {
      constexpr uint32_t zero = F.scale_zero;
      return block_scale() * number(joined<F.scales, F.scales_high>(group) - zero);
    } else if constexpr (F.group_scales == GroupScales::odd) {
      constexpr float unit = 1.0F / F.scale_divisor;
      return block_scale() * unit * number(item<F.scales>(group) << 1 | 1);
    } else if constexpr (F.group_scales == GroupScales::e8m0) {
      const Word power = item<F.scales>(group);
      return Source::with_bits(Source::to_int(power) < 2 ? (power + 1) << 21 : (power - 1) << 23);
    } else {
      const Word byte = item<F.scales>(group);
      const Word size = byte == 0x7F ? Word{} : byte & 0x7F;  // a NaN counts as 0
      return Source::to_int(size) < 8 ? number(size) * 0x1p-10F
                                      : Source::with_bits((size << 20) + (119U << 23));
    }
  }

  QUERN_FIELDS_INLINE Float block_scale() const {
    constexpr int offset = F.scale_offset;
    if constexpr (offset >= 0) {
      return source.half(offset);
    } else {
      return Source::widen(item<F.scale_pieces>(0) | item<F.scale_pieces>(1) << 4 |
                           item<F.scale_pieces>(2) << 8 | item<F.scale_pieces>(3) << 12);
    }
  }

  // What multiplies that, where it is an unsigned integer.
  QUERN_FIELDS_INLINE Word group_factor(uint32_t group) const { return item<F.scales>(group); }

  // What is added to every value.
  QUERN_FIELDS_INLINE Float minimum(uint32_t group) const {
    constexpr int offset = F.minimum_offset;
    const Float whole = source.half(offset);
    if constexpr (F.group_scales == GroupScales::none) {
      return whole;
    } else if constexpr (F.group_scales == GroupScales::six_bit_pairs) {
      return -whole * six_bits(1, group);
    } else {
      return -whole * number(item<F.minimums>(group));
    }
  }

 private:
  QUERN_FIELDS_INLINE static Float number(Word word) { return Source::to_float(Source::to_int(word)); }

  // The word that holds this bit of the field.
  template <BitField Field>
  QUERN_FIELDS_INLINE Word word_at(uint32_t bit) const {
    constexpr int offset = Field.offset;
    constexpr int bytes = field_bytes(F, offset);
    if constexpr (bytes < 4) {
      return source.template narrow<bytes>(offset);
    } else {
      return source.word(offset + bit / 32 * 4);
    }
  }

  // An item, and those after it in its word.
  template <BitField Field>
  QUERN_FIELDS_INLINE Word from(uint32_t index) const {
    constexpr BitField field = Field;
    return word_at<Field>(field.bit_of(index)) >> field.bit_of(index) % 32;
  }

  template <BitField Field>
  QUERN_FIELDS_INLINE Word item(uint32_t index) const {
    constexpr uint32_t mask = Field.mask();
    return from<Field>(index) & mask;
  }

  template <BitField Low, BitField High>
  QUERN_FIELDS_INLINE Word joined(uint32_t index) const {
    constexpr int shift = Low.bits;
    if constexpr (High.bits == 0) {
      return item<Low>(index);
    } else {
      return item<Low>(index) | item<High>(index) << shift;
    }
  }

  // The lowest four bits, each at bit `Place` of a byte.
  template <int Place>
  QUERN_FIELDS_INLINE static Word spread(Word bits) {
    return (bits & 15) * (0x00204081U << Place) & each_byte(1 << Place);
  }

  // Four neighbouring items, each at bit `Place` of a byte.
  template <BitField Field, int Place>
  QUERN_FIELDS_INLINE Word four(uint32_t index) const {
    constexpr BitField field = Field;
    constexpr uint32_t mask = each_byte(field.mask() << Place);
    if constexpr (field.run == 1 && field.bits == 1) {
      return spread<Place>(from<Field>(index));
    } else if constexpr (field.run == 1) {
      static_assert(field.bits == 2 && Place == 0);
      const Word byte = from<Field>(index) & 0xFF;
      const Word twice = byte | byte << 12;
      return (twice | twice << 6) & mask;
    } else {
      const Word word = word_at<Field>(field.bit_of(index));
      const uint32_t shift = field.bit_of(index) % 8;
      if constexpr (Place == 0) {
        return word >> shift & mask;
      } else {
        return (shift >= Place ? word >> (shift - Place) : word << (Place - shift)) & mask;
      }
    }
  }

  // Five digits lie in each of 32 bytes, five in each of the next 16, and four in each of the last four. A
  // product drops the earlier digits, and one more by 3 carries the next out.
  QUERN_FIELDS_INLINE Word trits(uint32_t column) const {
    const Word word = source.word(column < 160 ? column % 32 : column < 240 ? 32 + column % 16 : 48);
    const uint32_t digit = column < 160 ? column / 32 : column < 240 ? column / 16 - 10 : column / 4 - 60;
    const uint32_t power = digit == 4 ? 81 : 0x1B090301U >> 8 * digit & 0xFF;
    constexpr uint32_t evens = 0x00FF00FF;
    return (((word & evens) * power & evens) * 3 >> 8 & evens) |
           (((word >> 8 & evens) * power & evens) * 3 & ~evens);
  }

  template <int Zero>
  QUERN_FIELDS_INLINE Word from_grid(uint32_t first, uint32_t step) const {
    constexpr uint32_t width = F.code_values;
    Word levels = source.grid_entry(joined<F.low, F.high>(first / width + 4 * step / width));
    if constexpr (width == 4) {
      levels += each_byte(Zero);
    } else {
      constexpr uint32_t lowest = each_byte(F.levels[0] + Zero);
      constexpr uint32_t gap = F.levels[1] - F.levels[0];
      constexpr uint32_t last_gap = F.levels[2] - F.levels[1];
      const Word digits = levels >> step % 2 * 4 & each_byte(3);
      levels = digits * gap + (digits >> 1 & each_byte(1)) * (last_gap - gap) + lowest;
    }
    const Word ones = signs<0>(first, step);
    if constexpr (F.signs.bits == 1) {
      return levels - (ones << 1);
    } else {
      return (levels ^ (ones * (2 * Zero) - ones)) + ones;  // No level is 0, so no byte carries.
    }
  }

  // Neighbouring steps ask for the same two entries, which the compiler then looks up once.
  template <int Zero>
  QUERN_FIELDS_INLINE Word from_short_grid(uint32_t first, uint32_t step) const {
    constexpr uint32_t width = F.code_values;
    const uint32_t entry = 4 * step / width;
    const uint32_t pair = first / width + entry / 2 * 2;
    const Word both = source.template short_entries<1 << F.code_bits()>(
        joined<F.low, F.high>(pair) | joined<F.low, F.high>(pair + 1) << 16);
    constexpr uint32_t low_half = 0xFFFF;
    const Word places =
        entry % 2 == 0 ? (both & low_half) | (both << 12 & ~low_half) : both >> 16 | (both >> 4 & ~low_half);
    const Word own = width == 4 ? places & each_byte(7) : places >> step % 2 * 2 & each_byte(3);
    return Source::template look_up<signed_levels_plus(F, Zero)>(own | signs<3>(first, step));
  }

  // Those of four columns, each at bit `Place` of a byte.
  template <int Place>
  QUERN_FIELDS_INLINE Word signs(uint32_t first, uint32_t step) const {
    constexpr uint32_t signed_together = F.sign_values;
    Word bits = item<F.signs>((first + step / 2 * 8) / signed_together);
    if constexpr (F.signs.bits == 1) {
      return (Word{} - bits) & each_byte(1 << Place);
    } else {
      if constexpr (F.signs.bits == 7) {
        Word parity = bits ^ bits << 4;
        parity ^= parity << 2;
        bits |= (parity ^ parity << 1) & 0x80;
      }
      return spread<Place>(bits >> step % 2 * 4);
    }
  }

  // The first word holds four scales and the second four minimums, in each byte's low six bits. The other
  // four of each have their top two bits there too, and their low four in the third word.
  QUERN_FIELDS_INLINE Float six_bits(uint32_t which, uint32_t group) const {
    Word bytes = word_at<F.scales>(32 * which);
    if (group >= 4)
      bytes = (word_at<F.scales>(64) >> 4 * which & each_byte(0x0F)) | (bytes >> 2 & each_byte(0x30));
    return number(bytes >> group % 4 * 8 & 63);
  }
};

}  // namespace quern
