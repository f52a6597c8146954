#include <algorithm>
#include <array>

#include "base/half.h"
#include "base/numbers.h"
#include "quant/codec.h"
#include "quant/dispatch.h"
#include "quant/fields.h"
#include "quant/grids.h"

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

// A block as the file has it.
struct FileBlock {
  using Word = uint32_t;
  using Float = float;

  const uint8_t* bytes;
  const uint32_t* grid;

  Word word(uint32_t offset) const { return load_unaligned<Word>(bytes + offset); }
  template <int Bytes>
  Word narrow(int offset) const {
    return Bytes == 1 ? bytes[offset] : load_unaligned<uint16_t>(bytes + offset);
  }
  Float half(int offset) const { return widen(narrow<2>(offset)); }
  Word grid_entry(Word code) const { return grid[code]; }

  template <ByteTable Table>
  static Word look_up(Word codes) {
    static constexpr auto table = std::bit_cast<std::array<uint8_t, 16>>(Table);
    Word found = 0;
    for (int shift = 0; shift < 32; shift += 8) found |= Word{table[codes >> shift & 15]} << shift;
    return found;
  }
  static int32_t to_int(Word word) { return static_cast<int32_t>(word); }
  static Float with_bits(Word word) { return std::bit_cast<Float>(word); }
  static Float to_float(int32_t number) { return static_cast<Float>(number); }
  static Float widen(Word half) { return f16_to_float(static_cast<uint16_t>(half)); }
};

template <const Format& F>
void decode_block(const Fields<F, FileBlock>& block, float* values) {
  for (uint32_t first = 0; first < F.block_values; first += F.group_values) {
    std::array<uint8_t, F.group_values> levels;
#pragma GCC unroll 8
    for (uint32_t step = 0; step < F.group_values / 4; ++step)
      store_unaligned(&levels[4 * step], block.template levels<128>(first, step));
    const float scale = block.scale(first / F.group_values);
    float minimum = 0;
    if constexpr (F.has_minimum()) minimum = block.minimum(first / F.group_values);
    for (size_t i = 0; i < levels.size(); ++i) {
      const float scaled = scale * static_cast<float>(levels[i] - 128);
      values[first + i] = F.has_minimum() ? scaled + minimum : scaled;  // adding 0 would lose a zero's sign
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
      const uint32_t* grid = grid_of(F).data();
      for (size_t block = 0; block < bytes.size() / F.block_bytes; ++block) {
        decode_block<F>({{&bytes[block * F.block_bytes], grid}}, &values[block * F.block_values]);
      }
    }
  });
}

}  // namespace quern
