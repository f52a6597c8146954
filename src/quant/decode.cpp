#include <algorithm>
#include <array>

#include "base/half.h"
#include "base/numbers.h"
#include "quant/block.h"
#include "quant/codec.h"
#include "quant/dispatch.h"

namespace quern {
namespace {

template <float (*Widen)(uint16_t)>
void decode_halves(const uint8_t* bytes, std::span<float> values) {
  constexpr size_t chunk = 16;  // a fixed count lets -O2 vectorise
  size_t done = 0;
  for (; done + chunk <= values.size(); done += chunk) {
    const auto halves = load_unaligned<std::array<uint16_t, chunk>>(bytes + 2 * done);
    for (size_t i = 0; i < chunk; ++i) values[done + i] = Widen(halves[i]);
  }
  for (; done < values.size(); ++done) values[done] = Widen(load_unaligned<uint16_t>(bytes + 2 * done));
}

template <const Format& F>
void decode_block(const uint8_t* bytes, float* values) {
  const auto block = Block<F>::load(bytes);
  for (int group = 0; group < block.groups; ++group) {
    float step = f16_to_float(block.scale);
    float offset = f16_to_float(block.minimum);
    if constexpr (F.group_scales != GroupScales::none) {
      step *= block.group_scales[group];
      offset *= -static_cast<float>(block.group_minimums[group]);
    }
    const int first = group * F.group_values;
    for (int i = 0; i < F.group_values; ++i) {
      const float scaled = step * block.level_of(block.codes[first + i]);
      values[first + i] = F.has_minimum() ? scaled + offset : scaled;  // adding 0 would lose a zero's sign
    }
  }
}

}  // namespace

void decode(const Format& format, std::span<const uint8_t> bytes, std::span<float> values) {
  check_whole_blocks(format, values.size(), bytes.size());
  with_format(format, [&]<const Format & F>() {
    if constexpr (F.encoding == Encoding::f32) {
      std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(values.data()));
    } else if constexpr (F.encoding == Encoding::f16) {
      decode_halves<f16_to_float>(bytes.data(), values);
    } else if constexpr (F.encoding == Encoding::bf16) {
      decode_halves<bf16_to_float>(bytes.data(), values);
    } else {
      for (size_t block = 0; block < bytes.size() / F.block_bytes; ++block) {
        decode_block<F>(&bytes[block * F.block_bytes], &values[block * F.block_values]);
      }
    }
  });
}

}  // namespace quern
