// Weight formats as data. Decoders, encoders and kernels are all written over these descriptors.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace quern {

// Where a block keeps `bits` bits of each of its items, such as codes or scales. Items fill the lowest bits
// of `run` bytes, then the next bits of the same bytes, and so on for `layers`; then the same `stride` bits
// later.
struct BitField {
  // By default, layers fill their bytes and runs follow each other. nvcc cannot say that in members'
  // initialisers.
  constexpr BitField(int its_offset = 0, int its_bits = 0, int its_run = 1, int its_shift = 0,
                     int its_layers = 0, int its_stride = 0)
      : offset(its_offset),
        bits(its_bits),
        run(its_run),
        shift(its_shift),
        layers(its_layers > 0         ? its_layers
               : bits > 0 && bits < 8 ? 8 / bits
                                      : 1),
        stride(its_stride > 0 ? its_stride : 8 * run) {}

  int offset;
  int bits;  // 0 if the format has no such field
  int run;
  int shift;  // of the first item
  int layers;
  int stride;

  // From `offset`.
  constexpr uint32_t bit_of(uint32_t item) const {
    return shift + item % run * 8 + item / run % layers * bits + item / run / layers * stride;
  }
  constexpr int byte_of(int item) const { return offset + static_cast<int>(bit_of(item) / 8); }
  constexpr int shift_of(int item) const { return static_cast<int>(bit_of(item) % 8); }
  constexpr int mask() const { return (1 << bits) - 1; }
};

enum class Encoding : uint8_t { f32, f16, bf16, blocks };

// How a value's level follows from a code.
enum class Coding : uint8_t {
  linear,   // code - zero; of 8 bits, the signed byte
  doubled,  // 2 x code - zero
  table,    // levels[code]
  trits,    // a digit of a fraction in base 3, less 1
  grid,     // a code stands for several values, each one of `levels`; `signs` then changes them
};

// What multiplies a block's scale and minimum, for each group of values in the block.
enum class GroupScales : uint8_t {
  none,
  signed_bytes,
  six_bit_pairs,  // eight scales and eight minimums in twelve bytes
  integers,       // less `scale_zero`
  odd,            // (2 x the integer + 1) / `scale_divisor`
  e8m0,           // these two are half of an 8-bit float, and the block has no scale
  e4m3,
};

enum class GridKind : uint8_t { none, iq1, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

// In a block format, value = scale x group scale x level - minimum x group minimum. Without group scales the
// minimum is added.
struct Format {
  std::string_view name;
  uint32_t gguf_type;
  Encoding encoding;
  int block_values;
  int block_bytes;

  int scale_offset = 0;     // an F16, or -1 if there is none in one piece
  BitField scale_pieces;    // its four nibbles
  int minimum_offset = -1;  // an F16, or -1 if there is none

  Coding coding = Coding::linear;
  BitField low;
  BitField high;  // the bits above `low`
  int zero = 0;
  std::array<int8_t, 16> levels = {};
  GridKind grid = GridKind::none;
  int code_values = 1;
  // With 8 bits, each negates a value. With 7, the eighth is their parity. A single bit takes 2 from all
  // levels.
  BitField signs;
  int sign_values = 8;

  int group_values = 32;
  GroupScales group_scales = GroupScales::none;
  BitField scales;
  BitField scales_high;
  BitField minimums;
  int scale_zero = 0;
  int scale_divisor = 1;

  constexpr bool quantised() const { return encoding == Encoding::blocks; }
  constexpr bool has_minimum() const { return minimum_offset >= 0; }
  constexpr bool has_levels() const { return coding == Coding::table || coding == Coding::grid; }
  constexpr int code_bits() const { return low.bits + high.bits; }
  // `values` is a multiple of block_values.
  constexpr int64_t bytes_for(int64_t values) const { return values / block_values * block_bytes; }

  // Floats, or codes of four bits or more under simple scales. Only these have an encoder, and layouts of
  // their own on GPUs.
  constexpr bool is_plain() const {
    return !quantised() || (low.bits >= 4 && (coding == Coding::linear || coding == Coding::table) &&
                            group_scales <= GroupScales::six_bit_pairs);
  }

  // With level_zero() added, every level is an unsigned number of this many bits.
  constexpr int level_bits() const {
    if (!has_levels()) return coding == Coding::linear ? code_bits() : 2;
    const int largest = std::max<int>(std::ranges::max(levels), -std::ranges::min(levels));
    return static_cast<int>(std::bit_width(static_cast<unsigned>(largest))) + 1;
  }
  constexpr int level_zero() const {
    return has_levels() || code_bits() == 8 ? 1 << (level_bits() - 1) : zero;
  }
};

// Each is one object in a program, so formats compare by address.
namespace format {

// clang-format off
inline constexpr Format f32{"F32", 0, Encoding::f32, 1, 4};
inline constexpr Format f16{"F16", 1, Encoding::f16, 1, 2};
inline constexpr Format bf16{"BF16", 30, Encoding::bf16, 1, 2};

inline constexpr Format q8_0{
    .name = "Q8_0", .gguf_type = 8, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 34,
    .low = {2, 8, 32}};
inline constexpr Format q4_0{
    .name = "Q4_0", .gguf_type = 2, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 18,
    .low = {2, 4, 16}, .zero = 8};
inline constexpr Format q4_1{
    .name = "Q4_1", .gguf_type = 3, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 20,
    .minimum_offset = 2, .low = {4, 4, 16}};
inline constexpr Format q5_0{
    .name = "Q5_0", .gguf_type = 6, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 22,
    .low = {6, 4, 16}, .high = {2, 1, 1}, .zero = 16};
inline constexpr Format q5_1{
    .name = "Q5_1", .gguf_type = 7, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 24,
    .minimum_offset = 2, .low = {8, 4, 16}, .high = {4, 1, 1}};
inline constexpr Format iq4_nl{
    .name = "IQ4_NL", .gguf_type = 20, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 18,
    .coding = Coding::table, .low = {2, 4, 16},
    .levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
inline constexpr Format q4_k{
    .name = "Q4_K", .gguf_type = 12, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 144,
    .minimum_offset = 2, .low = {16, 4, 32},
    .group_scales = GroupScales::six_bit_pairs, .scales = {4}};
inline constexpr Format q5_k{
    .name = "Q5_K", .gguf_type = 13, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 176,
    .minimum_offset = 2, .low = {48, 4, 32}, .high = {16, 1, 32},
    .group_scales = GroupScales::six_bit_pairs, .scales = {4}};
inline constexpr Format q6_k{
    .name = "Q6_K", .gguf_type = 14, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 210,
    .scale_offset = 208, .low = {0, 4, 64}, .high = {128, 2, 32}, .zero = 32,
    .group_values = 16, .group_scales = GroupScales::signed_bytes, .scales = {192, 8}};

inline constexpr Format q2_k{
    .name = "Q2_K", .gguf_type = 10, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 84,
    .scale_offset = 80, .minimum_offset = 82, .low = {16, 2, 32},
    .group_values = 16, .group_scales = GroupScales::integers,
    .scales = {0, 4, 1, 0, 1, 8}, .minimums = {0, 4, 1, 4, 1, 8}};
inline constexpr Format q3_k{
    .name = "Q3_K", .gguf_type = 11, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 110,
    .scale_offset = 108, .low = {32, 2, 32}, .high = {0, 1, 32}, .zero = 4,
    .group_values = 16, .group_scales = GroupScales::integers,
    .scales = {96, 4, 8}, .scales_high = {104, 2, 4}, .scale_zero = 32};
inline constexpr Format iq4_xs{
    .name = "IQ4_XS", .gguf_type = 23, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 136,
    .coding = Coding::table, .low = {8, 4, 16}, .levels = iq4_nl.levels,
    .group_scales = GroupScales::integers, .scales = {4, 4}, .scales_high = {2, 2}, .scale_zero = 32};
inline constexpr Format iq3_s{
    .name = "IQ3_S", .gguf_type = 21, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 110,
    .coding = Coding::grid, .low = {2, 8}, .high = {66, 1}, .levels = {1, 3, 5, 7, 9, 11, 13, 15},
    .grid = GridKind::iq3_s, .code_values = 4, .signs = {74, 8},
    .group_scales = GroupScales::odd, .scales = {106, 4}};
inline constexpr Format iq3_xxs{
    .name = "IQ3_XXS", .gguf_type = 18, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 98,
    .coding = Coding::grid, .low = {2, 8}, .levels = {4, 12, 20, 28, 36, 44, 52, 62},
    .grid = GridKind::iq3_xxs, .code_values = 4, .signs = {66, 7, 1, 0, 4, 32},
    .group_scales = GroupScales::odd, .scales = {66, 4, 1, 28, 1, 32}, .scale_divisor = 4};
inline constexpr Format iq2_s{
    .name = "IQ2_S", .gguf_type = 22, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 82,
    .coding = Coding::grid, .low = {2, 8}, .high = {66, 2}, .levels = {8, 25, 43},
    .grid = GridKind::iq2_s, .code_values = 8, .signs = {34, 8},
    .group_values = 16, .group_scales = GroupScales::odd, .scales = {74, 4}, .scale_divisor = 8};
inline constexpr Format iq2_xs{
    .name = "IQ2_XS", .gguf_type = 17, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 74,
    .coding = Coding::grid, .low = {2, 9, 1, 0, 1, 16}, .levels = iq2_s.levels,
    .grid = GridKind::iq2_xs, .code_values = 8, .signs = {2, 7, 1, 9, 1, 16},
    .group_values = 16, .group_scales = GroupScales::odd, .scales = {66, 4}, .scale_divisor = 8};
inline constexpr Format iq2_xxs{
    .name = "IQ2_XXS", .gguf_type = 16, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 66,
    .coding = Coding::grid, .low = {2, 8, 1, 0, 4, 64}, .levels = iq2_s.levels,
    .grid = GridKind::iq2_xxs, .code_values = 8, .signs = {6, 7, 1, 0, 4, 64},
    .group_scales = GroupScales::odd, .scales = {6, 4, 1, 28, 1, 64}, .scale_divisor = 8};
inline constexpr Format iq1_s{
    .name = "IQ1_S", .gguf_type = 19, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 50,
    .coding = Coding::grid, .low = {2, 8}, .high = {34, 3, 1, 0, 4, 16}, .levels = {-7, 1, 9},
    .grid = GridKind::iq1, .code_values = 8, .signs = {34, 1, 1, 15, 1, 16}, .sign_values = 32,
    .group_scales = GroupScales::odd, .scales = {34, 3, 1, 12, 1, 16}, .scale_divisor = 8};
inline constexpr Format iq1_m{
    .name = "IQ1_M", .gguf_type = 29, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 56,
    .scale_offset = -1, .scale_pieces = {48, 4, 1, 12, 1, 16},
    .coding = Coding::grid, .low = {0, 8}, .high = {32, 3, 1, 0, 1, 4}, .levels = iq1_s.levels,
    .grid = GridKind::iq1, .code_values = 8, .signs = {32, 1, 1, 3, 1, 4},
    .group_values = 16, .group_scales = GroupScales::odd, .scales = {48, 3, 1, 0, 4, 16}, .scale_divisor = 8};
inline constexpr Format mxfp4{
    .name = "MXFP4", .gguf_type = 39, .encoding = Encoding::blocks, .block_values = 32, .block_bytes = 17,
    .scale_offset = -1, .coding = Coding::table, .low = {1, 4, 16},
    .levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
    .group_scales = GroupScales::e8m0, .scales = {0, 8}};
inline constexpr Format nvfp4{
    .name = "NVFP4", .gguf_type = 40, .encoding = Encoding::blocks, .block_values = 64, .block_bytes = 36,
    .scale_offset = -1, .coding = Coding::table, .low = {4, 4, 8}, .levels = mxfp4.levels,
    .group_values = 16, .group_scales = GroupScales::e4m3, .scales = {0, 8}};
inline constexpr Format tq1_0{
    .name = "TQ1_0", .gguf_type = 34, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 54,
    .scale_offset = 52, .coding = Coding::trits, .zero = 1};
inline constexpr Format tq2_0{
    .name = "TQ2_0", .gguf_type = 35, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 66,
    .scale_offset = 64, .low = {0, 2, 32}, .zero = 1};
inline constexpr Format q1_0{
    .name = "Q1_0", .gguf_type = 41, .encoding = Encoding::blocks, .block_values = 128, .block_bytes = 18,
    .coding = Coding::doubled, .low = {2, 1}, .zero = 1};
inline constexpr Format q2_0{
    .name = "Q2_0", .gguf_type = 42, .encoding = Encoding::blocks, .block_values = 64, .block_bytes = 18,
    .low = {2, 2}, .zero = 1};
// clang-format on

inline constexpr std::array all = {&f32,    &f16,    &bf16,    &q8_0,  &q4_0,   &q4_1,    &q5_0,
                                   &q5_1,   &iq4_nl, &q4_k,    &q5_k,  &q6_k,   &q2_k,    &q3_k,
                                   &iq4_xs, &iq3_s,  &iq3_xxs, &iq2_s, &iq2_xs, &iq2_xxs, &iq1_s,
                                   &iq1_m,  &mxfp4,  &nvfp4,   &tq1_0, &tq2_0,  &q1_0,    &q2_0};

}  // namespace format

// Null if quern has no such format.
constexpr const Format* format_of_gguf_type(uint32_t type) {
  for (const Format* candidate : format::all) {
    if (candidate->gguf_type == type) return candidate;
  }
  return nullptr;
}

}  // namespace quern
