// One block of a plain format as numbers, and the way between those and its bytes.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "base/numbers.h"
#include "quant/format.h"

namespace quern {

template <const Format& F>
struct Block {
  static constexpr int groups = F.block_values / F.group_values;

  uint16_t scale = 0;    // F16
  uint16_t minimum = 0;  // F16
  std::array<int8_t, groups> group_scales = {};
  std::array<int8_t, groups> group_minimums = {};
  std::array<uint8_t, F.block_values> codes = {};

  static Block load(const uint8_t* bytes) {
    Block block;
    block.scale = load_unaligned<uint16_t>(bytes + F.scale_offset);
    if constexpr (F.has_minimum()) block.minimum = load_unaligned<uint16_t>(bytes + F.minimum_offset);
    block.load_group_scales(bytes + F.scales.offset);
    block.template load_field<F.low, 0>(bytes);
    if constexpr (F.high.bits > 0) block.template load_field<F.high, F.low.bits>(bytes);
    return block;
  }

  void store(uint8_t* bytes) const {
    store_unaligned(bytes + F.scale_offset, scale);
    if constexpr (F.has_minimum()) store_unaligned(bytes + F.minimum_offset, minimum);
    store_group_scales(bytes + F.scales.offset);
    store_field<F.low, 0>(bytes);
    if constexpr (F.high.bits > 0) store_field<F.high, F.low.bits>(bytes);
  }

 private:
  // Both go through a local run of bytes, which nothing can alias, so that the inner loop vectorises.
  template <BitField Field, int Position>
  void load_field(const uint8_t* bytes) {
    for (int first = 0; first < F.block_values; first += Field.run) {
      const auto run = load_unaligned<std::array<uint8_t, Field.run>>(bytes + Field.byte_of(first));
      const int shift = Field.shift_of(first);
      for (int i = 0; i < Field.run; ++i) codes[first + i] |= (run[i] >> shift & Field.mask()) << Position;
    }
  }

  template <BitField Field, int Position>
  void store_field(uint8_t* bytes) const {
    for (int first = 0; first < F.block_values; first += Field.run * 8 / Field.bits) {
      std::array<uint8_t, Field.run> run = {};
      for (int part = 0; part < 8 / Field.bits; ++part) {
        const uint8_t* source = &codes[first + part * Field.run];
        for (int i = 0; i < Field.run; ++i)
          run[i] |= (source[i] >> Position & Field.mask()) << part * Field.bits;
      }
      store_unaligned(bytes + Field.byte_of(first), run);
    }
  }

  // Six-bit pairs: bytes 0-3 and 4-7 hold the first four scales and minimums. Bytes 8-11 hold the low halves
  // of the last four pairs, whose top two bits fill the gaps in bytes 0-7.
  void load_group_scales(const uint8_t* bytes) {
    if constexpr (F.group_scales == GroupScales::signed_bytes) {
      std::memcpy(group_scales.data(), bytes, groups);
    } else if constexpr (F.group_scales == GroupScales::six_bit_pairs) {
      for (int i = 0; i < 4; ++i) {
        group_scales[i] = bytes[i] & 63;
        group_minimums[i] = bytes[4 + i] & 63;
        group_scales[4 + i] = (bytes[i] >> 6) << 4 | (bytes[8 + i] & 15);
        group_minimums[4 + i] = (bytes[4 + i] >> 6) << 4 | bytes[8 + i] >> 4;
      }
    }
  }

  void store_group_scales(uint8_t* bytes) const {
    if constexpr (F.group_scales == GroupScales::signed_bytes) {
      std::memcpy(bytes, group_scales.data(), groups);
    } else if constexpr (F.group_scales == GroupScales::six_bit_pairs) {
      for (int i = 0; i < 4; ++i) {
        bytes[i] = group_scales[i] | (group_scales[4 + i] >> 4) << 6;
        bytes[4 + i] = group_minimums[i] | (group_minimums[4 + i] >> 4) << 6;
        bytes[8 + i] = (group_scales[4 + i] & 15) | (group_minimums[4 + i] & 15) << 4;
      }
    }
  }
};

}  // namespace quern
