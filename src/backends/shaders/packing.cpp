#include "backends/shaders/packing.h"

#include <algorithm>

#include "quant/block.h"
#include "quant/dispatch.h"
#include "quant/fields.h"

namespace quern::shaders {
namespace {

// The `Bits` bits from `Shift` of each code. Byte b of a word has them for columns b, 4 + b, and so on.
template <int Bits, int Shift>
std::array<uint32_t, Bits> interleaved(const uint8_t* codes) {
  constexpr uint32_t mask = ((1U << Bits) - 1) * 0x01010101U;
  std::array<uint32_t, Bits> words = {};
#pragma GCC unroll 8
  for (int q = 0; q < 8; ++q)
    words[q * Bits / 8] |= (load_unaligned<uint32_t>(codes + 4 * q) >> Shift & mask) << q * Bits % 8;
  return words;
}

// The block's two scales, a byte for each group's scale and the low bits of its minimum, and their high bits.
template <const Format& F>
std::array<uint32_t, 4> six_bit_pairs_of(const quern::Block<F>& block) {
  std::array<uint32_t, 4> words = {block.scale | uint32_t{block.minimum} << 16};
  for (int group = 0; group < 8; ++group) {
    const auto minimum = static_cast<uint32_t>(static_cast<uint8_t>(block.group_minimums[group]));
    words[1 + group / 4] |= (static_cast<uint8_t>(block.group_scales[group]) | (minimum & 3) << 6)
                            << 8 * (group % 4);
    words[3] |= minimum >> 2 << 4 * group;
  }
  return words;
}

template <const Format& F>
void pack_blocks(const uint8_t* row, int64_t units, int64_t lane, uint8_t* panel) {
  constexpr int block_units = F.block_values / unit_columns;
  static_assert(block_units == (F.group_scales == GroupScales::none ? 1 : 8), "weights.slang assumes it");
  const auto put = [lane](uint8_t* plane, int64_t index, const auto& piece) {
    store_unaligned(plane + (index * panel_rows + lane) * sizeof piece, piece);
  };
  uint8_t* high = panel + units * F.low.bits * 4 * panel_rows;
  uint8_t* of_groups = high + units * F.high.bits * 4 * panel_rows;
  uint8_t* of_blocks = of_groups + (F.group_scales == GroupScales::none ? 0 : units * 2 * panel_rows);
  for (int64_t index = 0; index < units / block_units; ++index) {
    const auto block = quern::Block<F>::load(row + index * F.block_bytes);
    for (int part = 0; part < block_units; ++part) {
      const int64_t unit = index * block_units + part;
      const uint8_t* codes = &block.codes[part * unit_columns];
      const auto low = interleaved<F.low.bits, 0>(codes);
      for (int quad = 0; quad < F.low.bits / 4; ++quad)
        put(panel, unit * (F.low.bits / 4) + quad, load_unaligned<std::array<uint32_t, 4>>(&low[4 * quad]));
      if constexpr (F.high.bits > 0) {
        const auto words = interleaved<F.high.bits, F.low.bits>(codes);
        for (int word = 0; word < F.high.bits; ++word) put(high, unit * F.high.bits + word, words[word]);
      }
    }
    if constexpr (F.group_scales == GroupScales::signed_bytes) put(of_groups, index, block.group_scales);
    if constexpr (F.group_scales == GroupScales::six_bit_pairs) {
      put(of_groups, index, six_bit_pairs_of(block));
    } else if constexpr (F.has_minimum()) {
      put(of_blocks, index, std::array{block.scale, block.minimum});
    } else {
      put(of_blocks, index, block.scale);
    }
  }
}

void pack_floats(const uint8_t* row, int64_t bytes, int64_t lane, uint8_t* panel) {
  const auto home = [&](int64_t done) { return panel + done * panel_rows + 16 * lane; };
  int64_t done = 0;
  for (; done + 16 <= bytes; done += 16) std::memcpy(home(done), row + done, 16);
  if (done < bytes) std::memcpy(home(done), row + done, bytes - done);
}

}  // namespace

void pack(const Matrix& matrix, const uint8_t* rows, uint8_t* target) {
  const int64_t row_bytes = matrix.format->bytes_for(matrix.columns);
  // Memory that a device shares may be slow to write in any other way than straight through.
  std::vector<uint8_t> panel;
  for (int64_t first = 0; first < matrix.rows; first += panel_rows) {
    panel.assign(4 * matrix.panel_words(), 0);
    for (int64_t lane = 0; lane < std::min(panel_rows, matrix.rows - first); ++lane) {
      const uint8_t* row = rows + (first + lane) * row_bytes;
      with_format(*matrix.format, [&]<const Format & F>() {
        if constexpr (!F.is_plain()) {
          for_each_field(
              F, row_bytes, panel_rows, static_cast<int>(lane),
              [&](int64_t from, int64_t to, int size) { copy_field(&panel[to], row + from, size); });
        } else if constexpr (F.quantised()) {
          pack_blocks<F>(row, matrix.units(), lane, panel.data());
        } else {
          pack_floats(row, row_bytes, lane, panel.data());
        }
      });
    }
    target = std::ranges::copy(panel, target).out;
  }
}

std::vector<uint32_t> constants_of(const Format& given) {
  // Once read from its fields, a unit is like one of these.
  Format format = given;
  if (!given.is_plain()) {
    format = {.encoding = Encoding::blocks, .low = {0, 8}, .levels = given.levels};
    if (given.group_values < unit_columns) format.group_scales = GroupScales::signed_bytes;
  }
  std::vector<uint32_t> constants;
  for (const int number :
       {format.quantised() ? format.low.bits : 8 * format.block_bytes, format.high.bits, format.zero,
        static_cast<int>(format.has_minimum()), static_cast<int>(format.group_scales),
        static_cast<int>(format.encoding == Encoding::bf16)})
    constants.push_back(number);
  for (size_t word = 0; word < 4; ++word)
    constants.push_back(load_unaligned<uint32_t>(&format.levels[4 * word]));
  return constants;
}

std::vector<uint32_t> field_constants_of(const Format& format) {
  const auto packed = [&](BitField field, int values = 1) -> int {
    if (field.offset < 0 || field.bits == 0) return 0;
    const auto log2 = [](int power) { return std::countr_zero(static_cast<uint32_t>(power)); };
    return field.offset | field.bits << 8 | field.shift << 13 | log2(field.run) << 18 |
           log2(field.layers) << 21 | log2(field.stride) << 23 |
           (field_bytes(format, field.offset) - 1) << 27 | log2(values) << 29;
  };
  const auto numbers = {packed(format.low, format.code_values),
                        packed(format.high),
                        packed(format.signs, format.sign_values),
                        packed(format.scales, format.group_values),
                        packed(format.scales_high),
                        packed(format.minimums, format.group_values),
                        packed({format.scale_offset, 16}) | packed(format.scale_pieces),
                        packed({format.minimum_offset, 16}),
                        static_cast<int>(format.coding),
                        format.zero,
                        static_cast<int>(format.group_scales),
                        format.group_scales == GroupScales::odd ? format.scale_divisor : format.scale_zero,
                        static_cast<int>(format.block_values / unit_columns),
                        format.block_bytes};
  return {numbers.begin(), numbers.end()};
}

}  // namespace quern::shaders
