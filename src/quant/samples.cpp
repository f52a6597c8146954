#include "quant/samples.h"

#include <cmath>

#include "base/half.h"
#include "base/numbers.h"

namespace quern {
namespace {

// Roughly, the span of what multiplies a block's scale.
int span_of(const Format& format) {
  const int levels = 1 << format.level_bits();
  if (format.group_scales == GroupScales::integers) return levels * 16;
  if (format.group_scales == GroupScales::odd) return (levels << format.scales.bits) / format.scale_divisor;
  return format.group_scales == GroupScales::none || format.scale_offset < 0 ? levels : levels * 64;
}

}  // namespace

void set_block_sizes(const Format& format, uint8_t* block, float size, float minimum_size, bool exact) {
  const auto half_for = [&](float wanted) {
    const float scale = f16_to_float(float_to_f16(wanted / static_cast<float>(span_of(format))));
    return float_to_f16(exact && scale != 0 ? std::copysign(std::ldexp(1.0F, std::ilogb(scale)), scale)
                                            : scale);
  };
  const uint16_t scale = half_for(size);
  if (format.scale_offset >= 0) store_unaligned(block + format.scale_offset, scale);
  if (format.has_minimum())
    store_unaligned(block + format.minimum_offset, exact ? scale : half_for(minimum_size));
  for (int piece = 0; format.scale_pieces.bits > 0 && piece < 4; ++piece) {
    uint8_t& byte = block[format.scale_pieces.byte_of(piece)];
    const int shift = format.scale_pieces.shift_of(piece);
    byte = (byte & ~(15 << shift)) | (scale >> 4 * piece & 15) << shift;
  }
  for (int group = 0; group < format.block_values / format.group_values; ++group) {
    uint8_t& byte = block[format.scales.byte_of(group)];
    if (format.group_scales == GroupScales::e8m0) byte = 113 + (scale >> 10 & 31);
    if (format.group_scales == GroupScales::e4m3) byte &= 0x1F;
  }
}

}  // namespace quern
