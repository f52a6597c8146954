// Weight formats as data. Decoders, encoders and kernels are all written over these descriptors.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace quern {

// Where a block keeps `bits` bits of each code. Codes fill the lowest bits of `run` bytes, then the next
// bits of the same bytes, and so on until those are full; then the next `run` bytes.
struct BitField {
  int offset = 0;
  int bits = 0;  // 0 if the format has no such field
  int run = 1;

  constexpr int byte_of(int code) const { return offset + code / (run * 8 / bits) * run + code % run; }
  constexpr int shift_of(int code) const { return code / run % (8 / bits) * bits; }
  constexpr int mask() const { return (1 << bits) - 1; }
};

enum class Encoding : uint8_t { f32, f16, bf16, blocks };

// The integers that multiply a block's scale and minimum, for each group of values in the block.
enum class GroupScales : uint8_t {
  none,
  signed_bytes,   // one scale per group
  six_bit_pairs,  // eight scales and eight minimums in twelve bytes
};

// In a block format, value = scale x group scale x level - minimum x group minimum, where a code's level is
// code - zero, or levels[code], or for 8-bit codes the signed byte. Without group scales the minimum is
// added.
struct Format {
  std::string_view name;
  uint32_t gguf_type;
  Encoding encoding;
  int block_values;
  int block_bytes;

  int scale_offset = 0;     // an F16
  int minimum_offset = -1;  // an F16, or -1 if there is none
  BitField low;
  BitField high;  // the bits above `low`
  int zero = 0;
  bool has_levels = false;  // not a null pointer: sanitizers make such a test no constant expression
  std::array<int8_t, 16> levels = {};
  int group_values = 32;
  GroupScales group_scales = GroupScales::none;
  int group_scales_offset = 0;

  constexpr bool quantised() const { return encoding == Encoding::blocks; }
  constexpr bool has_minimum() const { return minimum_offset >= 0; }
  constexpr int code_bits() const { return low.bits + high.bits; }
  // `values` is a multiple of block_values.
  constexpr int64_t bytes_for(int64_t values) const { return values / block_values * block_bytes; }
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
    .low = {2, 4, 16}, .has_levels = true,
    .levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
inline constexpr Format q4_k{
    .name = "Q4_K", .gguf_type = 12, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 144,
    .minimum_offset = 2, .low = {16, 4, 32},
    .group_scales = GroupScales::six_bit_pairs, .group_scales_offset = 4};
inline constexpr Format q5_k{
    .name = "Q5_K", .gguf_type = 13, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 176,
    .minimum_offset = 2, .low = {48, 4, 32}, .high = {16, 1, 32},
    .group_scales = GroupScales::six_bit_pairs, .group_scales_offset = 4};
inline constexpr Format q6_k{
    .name = "Q6_K", .gguf_type = 14, .encoding = Encoding::blocks, .block_values = 256, .block_bytes = 210,
    .scale_offset = 208, .low = {0, 4, 64}, .high = {128, 2, 32}, .zero = 32,
    .group_values = 16, .group_scales = GroupScales::signed_bytes, .group_scales_offset = 192};
// clang-format on

inline constexpr std::array all = {&f32,  &f16,  &bf16,   &q8_0, &q4_0, &q4_1,
                                   &q5_0, &q5_1, &iq4_nl, &q4_k, &q5_k, &q6_k};

}  // namespace format

// Null if quern has no such format.
constexpr const Format* format_of_gguf_type(uint32_t type) {
  for (const Format* candidate : format::all) {
    if (candidate->gguf_type == type) return candidate;
  }
  return nullptr;
}

}  // namespace quern
