#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/half.h"
#include "base/numbers.h"
#include "quant/block.h"
#include "quant/codec.h"
#include "quant/dispatch.h"
#include "quant/group_fit.h"

namespace quern {
namespace {

// More than any block format holds, and small enough that no sum in the search overflows.
constexpr float largest_block_value = 1e9F;

[[noreturn]] void fail_too_large(const Format& format, float value) {
  fail(Code::unsupported, "the value {:g} is too large for {}: use F32{}", value, format.name,
       format.encoding == Encoding::bf16 ? "" : " or BF16");
}

template <const Format& F, uint16_t (*Narrow)(float)>
void encode_halves(std::span<const float> values, uint8_t* bytes) {
  constexpr uint16_t infinity = Narrow(std::numeric_limits<float>::infinity());
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t half = Narrow(values[i]);
    if ((half & 0x7FFF) == infinity && std::isfinite(values[i])) fail_too_large(F, values[i]);
    store_unaligned(bytes + 2 * i, half);
  }
}

int32_t magnitude_bits(float value) { return std::bit_cast<int32_t>(value) & 0x7FFFFFFF; }

// The first value of the greatest magnitude in a block. Fails unless the block is fit to encode.
template <const Format& F>
float checked_peak(const float* values) {
  int32_t greatest = 0;  // as integers, magnitudes keep their order, with infinity and NaN on top
  for (int i = 0; i < F.block_values; ++i) greatest = std::max(greatest, magnitude_bits(values[i]));
  while (magnitude_bits(*values) != greatest) ++values;
  const float peak = *values;
  if (!std::isfinite(peak)) {
    fail(Code::bad_file, "{} cannot hold the value {}: the weights are damaged, get a new copy", F.name,
         peak);
  }
  if (std::abs(peak) > largest_block_value) fail_too_large(F, peak);
  return peak;
}

uint16_t checked_f16(const Format& format, float scale, float peak) {
  if (std::abs(scale) > largest_f16) fail_too_large(format, peak);
  return float_to_f16(scale);
}

// Formats of one evenly spaced group have a conventional encoding, which other tools match to the byte:
// the extreme values fix the scale, and the rest round to it.
template <const Format& F>
void encode_by_range(const float* values, uint8_t* bytes) {
  constexpr int top_code = (1 << F.code_bits()) - 1;
  const float peak = checked_peak<F>(values);
  Block<F> block;
  float low = 0;
  float step = 0;
  if constexpr (F.has_minimum()) {
    float high = low = values[0];
    for (int i = 1; i < F.block_values; ++i) {
      low = std::min(low, values[i]);
      high = std::max(high, values[i]);
    }
    step = (high - low) / top_code;
    block.minimum = checked_f16(F, low, peak);
  } else {
    step = F.code_bits() == 8 ? std::abs(peak) / 127 : peak / -F.zero;
  }
  block.scale = checked_f16(F, step, peak);
  const float per_step = std::isnormal(step) ? 1 / step : 0;
  for (int i = 0; i < F.block_values; ++i) {
    const float level = (values[i] - low) * per_step;
    if constexpr (F.code_bits() == 8) {
      const int whole = static_cast<int>(level);
      block.codes[i] = whole + static_cast<int>(2 * (level - whole));  // halves round away from zero
    } else {
      block.codes[i] = std::min(static_cast<int>(level + (F.zero + 0.5F)), top_code);
    }
  }
  block.store(bytes);
}

// Up to `lanes` blocks of one group each, side by side.
template <const Format& F>
void encode_single_groups(std::span<const float> values, uint8_t* bytes) {
  const int count = values.size() / F.block_values;
  std::array<float, lanes * F.block_values> padded = {};
  std::ranges::copy(values, padded.begin());
  std::array<float, lanes> peaks = {};
  for (int i = 0; i < count; ++i) peaks[i] = checked_peak<F>(&padded[i * F.block_values]);

  const GroupFit<F> fit(padded.data());
  std::array<Block<F>, lanes> blocks;
  Line stored;
  for (int i = 0; i < count; ++i) {
    blocks[i].scale = checked_f16(F, fit.line().step[i], peaks[i]);
    stored.step[i] = f16_to_float(blocks[i].scale);
  }
  std::array<uint8_t, lanes * F.block_values> codes;
  fit.round_to(stored, codes.data());
  for (int i = 0; i < count; ++i) {
    std::copy_n(&codes[i * F.block_values], F.block_values, blocks[i].codes.begin());
    blocks[i].store(bytes + i * F.block_bytes);
  }
}

// A block of several groups, whose lines must be small multiples of one scale and one minimum.
template <const Format& F>
class GroupedEncoder {
 public:
  explicit GroupedEncoder(const float* values)
      : peak_(checked_peak<F>(values)), fits_(fit_groups(values, std::make_index_sequence<fit_count>())) {}

  void store(uint8_t* bytes) const {
    Block<F> block;
    choose_units(block);
    const Units units = {f16_to_float(block.scale), f16_to_float(block.minimum)};
    for (int i = 0; i < fit_count; ++i) {
      const Multiples multiples = nearest_multiples(fits_[i], units);
      for (int lane = 0; lane < lanes; ++lane) {
        block.group_scales[i * lanes + lane] = static_cast<int8_t>(multiples.scale[lane]);
        block.group_minimums[i * lanes + lane] = static_cast<int8_t>(multiples.minimum[lane]);
      }
      fits_[i].round_to(line_of(multiples, units), &block.codes[i * fit_values]);
    }
    block.store(bytes);
  }

 private:
  static constexpr int fit_count = Block<F>::groups / lanes;
  static constexpr int fit_values = lanes * F.group_values;
  static constexpr bool signed_scales = F.group_scales == GroupScales::signed_bytes;
  static constexpr float top_multiple = signed_scales ? 127 : 63;
  static constexpr int unit_trials = 6;

  struct Units {
    float scale;
    float minimum;
  };
  struct Multiples {
    Lanes scale = {};
    Lanes minimum = {};
  };

  template <size_t... Index>
  static std::array<GroupFit<F>, fit_count> fit_groups(const float* values, std::index_sequence<Index...>) {
    return {GroupFit<F>(values + Index * fit_values)...};
  }

  static Line line_of(const Multiples& multiples, Units units) {
    return {multiples.scale * units.scale, multiples.minimum * -units.minimum};
  }

  // The minimum is chosen second, to make up for the rounding of the scale.
  static Multiples nearest_multiples(const GroupFit<F>& fit, Units units) {
    Multiples result;
    result.scale =
        nearest_integer(fit.line().step / units.scale, signed_scales ? -top_multiple : 0, top_multiple);
    if constexpr (F.has_minimum()) {
      const Lanes offset = fit.moments().best_offset(result.scale * units.scale);
      result.minimum = nearest_integer(offset / -units.minimum, 0, top_multiple);
    }
    return result;
  }

  // F16 values, ascending from the one whose top multiple is `largest`. None is zero.
  std::array<uint16_t, unit_trials> units_to_try(Lanes largest) const {
    const float reach = std::max({largest[0], largest[1], largest[2], largest[3]});
    const uint16_t least = checked_f16(F, reach / top_multiple, peak_);
    constexpr int spacing = 11;  // in last places, of which an F16 has 1,024 to 2,048
    std::array<uint16_t, unit_trials> result;
    for (int i = 0; i < unit_trials; ++i) {
      // Subnormals are far apart: the next ones up are the only ones worth a try.
      const int bits = least + i * (least < 0x200 ? 1 : spacing);
      result[i] = std::clamp<int>(bits, 1, float_to_f16(largest_f16));
    }
    return result;
  }

  // A slightly larger unit often has multiples that lie nearer to all of the groups' lines.
  void choose_units(Block<F>& block) const {
    Lanes steps = {};
    Lanes minimums = {};
    for (const auto& fit : fits_) {
      steps = larger(steps, larger(fit.line().step, -fit.line().step));
      minimums = larger(minimums, -fit.line().offset);
    }
    const auto scale_units = units_to_try(steps);
    const auto minimum_units = units_to_try(minimums);
    float least_error = std::numeric_limits<float>::infinity();
    for (const uint16_t scale : scale_units) {
      for (const uint16_t minimum : std::span(minimum_units).first(F.has_minimum() ? unit_trials : 1)) {
        const Units units = {f16_to_float(scale), f16_to_float(minimum)};
        Lanes errors = {};
        for (const auto& fit : fits_)
          errors += fit.moments().error(line_of(nearest_multiples(fit, units), units));
        const float error = errors[0] + errors[1] + errors[2] + errors[3];
        if (error < least_error) {
          least_error = error;
          block.scale = scale;
          block.minimum = minimum;
        }
      }
    }
  }

  float peak_;
  std::array<GroupFit<F>, fit_count> fits_;
};

template <const Format& F>
void encode_blocks(std::span<const float> values, uint8_t* bytes) {
  constexpr size_t stride = F.block_values * (F.has_levels() ? lanes : 1);
  for (size_t first = 0; first < values.size(); first += stride) {
    uint8_t* target = bytes + F.bytes_for(first);
    if constexpr (F.has_levels()) {
      encode_single_groups<F>(values.subspan(first, std::min(stride, values.size() - first)), target);
    } else if constexpr (F.group_scales != GroupScales::none) {
      GroupedEncoder<F>(&values[first]).store(target);
    } else {
      encode_by_range<F>(&values[first], target);
    }
  }
}

}  // namespace

void encode(const Format& format, std::span<const float> values, std::span<uint8_t> bytes) {
  check_whole_blocks(format, values.size(), bytes.size());
  with_format(format, [&]<const Format & F>() {
    if constexpr (F.encoding == Encoding::f32) {
      std::copy_n(reinterpret_cast<const uint8_t*>(values.data()), bytes.size(), bytes.data());
    } else if constexpr (F.encoding == Encoding::f16) {
      encode_halves<F, float_to_f16>(values, bytes.data());
    } else if constexpr (F.encoding == Encoding::bf16) {
      encode_halves<F, float_to_bf16>(values, bytes.data());
    } else if constexpr (F.is_plain()) {
      encode_blocks<F>(values, bytes.data());
    } else {
      fail(Code::unsupported, "quern reads {} but does not quantise to it: use another type", F.name);
    }
  });
}

}  // namespace quern
