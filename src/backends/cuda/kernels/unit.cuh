// One unit of packed weights, from memory to a tensor core's registers. It is written once, over the
// descriptor of a plain format.
//
// A lane has 16 neighbouring columns of two rows, so that it needs one scale for each. Its register r holds
// columns 16 (lane % 4) + 2 (r / 2) and the next, of row lane / 4 + 8 (r % 2); the input's columns are put in
// the same order. The two codes lie at the same bit of each half of a word, and a row's four codes of one
// step at the same bit of each byte.
#pragma once

#include <utility>

#include "backends/cuda/kernels/tensor_core.cuh"

#define QUERN_INLINE_LAMBDA __attribute__((always_inline))

namespace quern::cuda {

// Where register r's codes lie in a plane of so many bits.
constexpr int word_of(int bits, int r) { return bits == 16 ? r : (r / 4 * 2 + r % 2) * bits / 8; }
constexpr int bit_of(int bits, int r) {
  return bits == 16 ? 0 : (r / 4 * 2 + r % 2) * bits % 8 + r / 2 % 2 * 8;
}
// Where a lane's word lies in its plane, in words.
constexpr int word_place(int bits, int lane, int word) {
  return bits < 4 ? lane * bits + word : word / 4 * 128 + lane * 4 + word % 4;
}
// Signed codes are stored with 128 added, and so are levels and signed scales.
constexpr int stored_zero(const Format& format) {
  return format.has_levels() || format.low.bits == 8 ? 128 : format.zero;
}

// Sixteen of an input's columns as 16-bit integers, each four in the order of a word's codes: 0, 2, 1, 3.
struct Integers {
  uint32_t pairs[8];
  float scale;
  float sum;  // of the values that they stand for

  // Adds the products of one step's columns with four unsigned bytes.
  __device__ int add_four(int dot, int step, uint32_t bytes) const {
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(dot) : "r"(pairs[2 * step]), "r"(bytes));
    asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(dot) : "r"(pairs[2 * step + 1]), "r"(bytes));
    return dot;
  }
};

template <int Index>
class Unit {
  static constexpr Format format = *format::all[Index];
  static constexpr int low = low_bits(format);
  static constexpr int high = format.high.bits;
  static constexpr int bytes = unit_bytes(format);
  static constexpr int high_start = high_offset(format);
  static constexpr int scales_start = scales_offset(format);
  static constexpr int shared_start = shared_scales_offset(format);
  static constexpr int zero = stored_zero(format);
  static constexpr Encoding encoding = format.encoding;
  static constexpr GroupScales groups = format.group_scales;
  static constexpr bool has_minimum = format.has_minimum();
  static constexpr bool has_levels = format.has_levels();

 public:
  static constexpr bool has_codes = format.quantised();
  static constexpr bool is_small = true;  // in code, so that loops over it may be unrolled
  static constexpr int in_chunk = chunk_units(format);
  static constexpr bool has_whole_runs = has_shared_scales(format);  // of four units

  __device__ Unit(const Matrix& /*matrix*/, const uint8_t* chunk, int unit, int lane) {
    const uint8_t* start = chunk + unit * bytes;
#pragma unroll
    for (int word = 0; word < low; word += 4) read<4>(start + 4 * word_place(low, lane, word), lows_ + word);
    if constexpr (high > 0) read<high>(start + high_start + 4 * high * lane, highs_);
    constexpr int words = has_minimum ? 2 : 1;
    if constexpr (groups != GroupScales::none) {
      read<words>(chunk + shared_start + 4 * words * (lane / 4), factors_);
      const uint8_t* scales = start + scales_start;
      group_scales_ = has_minimum ? reinterpret_cast<const uint32_t*>(scales)[lane / 2]
                                  : reinterpret_cast<const uint16_t*>(scales)[lane];
    } else if constexpr (encoding == Encoding::blocks) {
      read<words>(start + scales_start + 4 * words * (lane / 2), factors_);
    }
  }

  // The A operand of one of the unit's four steps. Levels and group scales multiply as integers, so a weight
  // is rounded once.
  __device__ void decode(int step, uint32_t* a) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int r = 4 * step + part;
      const auto of_row = [&](const half2& both) {
        return r % 2 == 0 ? __low2half2(both) : __high2half2(both);
      };
      if constexpr (encoding == Encoding::f16) {
        a[part] = lows_[r];
      } else if constexpr (encoding == Encoding::bf16) {
        a[part] = rounded(__uint_as_float(lows_[r] << 16), __uint_as_float(lows_[r] & 0xFFFF0000));
      } else {
        half2 minimum = halves_of(factors_[1]);
        half2 level = __hsub2(codes(r), halves_of(0x10001 * zero_of(r % 2)));
        if constexpr (groups != GroupScales::none) {
          const half2 own = has_minimum ? __hsub2(two_bytes(group_scales_, 0, 2), halves_of(0x64006400))
                                        : __hsub2(two_bytes(group_scales_, 0, 1), halves_of(0x64806480));
          const half2 offset = __hmul2(own, halves_of((zero_of(0) | zero_of(1) << 16) ^ 0x80008000));
          level = __hfma2(codes(r), of_row(own), of_row(offset));
          minimum = __hmul2(__hsub2(two_bytes(group_scales_, 1, 3), halves_of(0x64006400)), minimum);
        }
        const half2 scale = of_row(halves_of(factors_[0]));
        a[part] = bits_of(has_minimum ? __hfma2(level, scale, of_row(minimum)) : __hmul2(level, scale));
      }
    }
  }

  // Adds this lane's share of both rows' products with one input. No weight is rounded, and it takes a third
  // of the time that decoding does.
  __device__ void add_products(const Integers& x, float (&sums)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      // Upper nibbles are used where they lie, as 16 times their codes.
      const int place = low == 4 && high == 0 && !has_levels ? 4 * row : 0;
      int dot = 0;
#pragma unroll
      for (int step = 0; step < 4; ++step) dot = x.add_four(dot, step, four_codes(4 * step + row, place));
      const auto of_row = [&](uint32_t both) {
        return row == 0 ? __low2float(halves_of(both)) : __high2float(halves_of(both));
      };
      // As below, a byte becomes a float in the fraction of 32,768.
      const auto times_byte = [&](float factor, int byte, int minus) {
        if (groups == GroupScales::none) return factor;
        return fmaf(__uint_as_float(__byte_perm(group_scales_, 0x47000000, 0x7404 | byte << 4)), factor,
                    factor * static_cast<float>(-32768 - minus));
      };
      const float scale = of_row(factors_[0]) * (1.0F / (1 << place));
      float levels = static_cast<float>(dot) * x.scale;
      if (zero != 0) levels -= static_cast<float>(zero << place) * x.sum;
      sums[row] += levels * (has_minimum ? times_byte(scale, 2 * row, 0) : times_byte(scale, row, 128));
      if (has_minimum) sums[row] += x.sum * times_byte(of_row(factors_[1]), 2 * row + 1, 0);
    }
  }

 private:
  template <int Words>
  __device__ static void read(const uint8_t* source, uint32_t* words) {
    struct alignas(4 * Words) Some {
      uint32_t words[Words];
    };
    const Some some = *reinterpret_cast<const Some*>(source);
#pragma unroll
    for (int i = 0; i < Words; ++i) words[i] = some.words[i];
  }

  // A code becomes an F16 by lying in the fraction of a power of two: of 1,024 at bit 0, and of 64 at bit 4,
  // which often saves a shift. Six-bit codes always lie there, since 96 times a byte is exact in F16.
  static constexpr int place_of(int row) { return low != 4 || has_levels ? 0 : high == 2 ? 4 : 4 * row; }
  static constexpr uint32_t power_of(int row) { return place_of(row) == 0 ? 0x6400 : 0x5400; }
  static constexpr uint32_t zero_of(int row) { return power_of(row) + (zero << place_of(row)); }

  __device__ static half2 two_bytes(uint32_t word, uint32_t first, uint32_t second) {
    return halves_of(__byte_perm(word, 0x64646464, 0x4040 | second << 8 | first));
  }

  // `rest`, with the fields of `width` bits that lie at bit `from` of `word`'s halves or bytes put at bit
  // `to`.
  __device__ static uint32_t with_fields(uint32_t rest, uint32_t word, uint32_t ones, int width, int from,
                                         int to) {
    uint32_t result;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;"
        : "=r"(result)
        : "r"(from >= to ? word >> (from - to) : word << (to - from)), "r"(ones * ((1 << width) - 1) << to),
          "r"(rest));
    return result;
  }

  __device__ uint32_t with_codes(uint32_t rest, uint32_t ones, int r, int place) const {
    rest = with_fields(rest, lows_[word_of(low, r)], ones, low, bit_of(low, r), place);
    return high == 0 ? rest
                     : with_fields(rest, highs_[word_of(high, r)], ones, high, bit_of(high, r), place + low);
  }

  template <int Word>
  static constexpr uint32_t level_word = [] {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= static_cast<uint32_t>(format.levels[4 * Word + i] + 128) << 8 * i;
    return word;
  }();

  // Those of registers r and r + 2, or their levels, in a byte each.
  __device__ uint32_t four_codes(int r, int place) const {
    const uint32_t word = lows_[word_of(low, r)];
    if constexpr (low == 8) {
      return word;
    } else if constexpr (has_levels) {
      const auto look_up = [&](int shift) {
        const uint32_t places = (word & 0x77777777) >> shift;
        return __byte_perm(__byte_perm(level_word<0>, level_word<1>, places),
                           __byte_perm(level_word<2>, level_word<3>, places),
                           ((word >> 1 & 0x44444444) | 0x32103210) >> shift);
      };
      return __byte_perm(look_up(0), look_up(16), r % 2 == 0 ? 0x6420 : 0x7531);
    } else {
      return with_codes(0, 0x01010101, r, place);
    }
  }

  __device__ half2 codes(int r) const {
    if constexpr (low == 8 || has_levels) {
      return two_bytes(four_codes(r & ~2, 0), r / 2 % 2, r / 2 % 2 + 2);
    } else {
      return halves_of(with_codes(0x10001 * power_of(r % 2), 0x10001, r, place_of(r % 2)));
    }
  }

  uint32_t lows_[low];
  uint32_t highs_[2];
  // Each of these holds both rows'.
  uint32_t factors_[2] = {};  // the scale and the minimum
  uint32_t group_scales_;
};

// Calls work() with `index` as a constant, which is from `First` and below `End`.
template <int First, int End, class Work>
__device__ __forceinline__ void with_index(int index, Work work) {
  if constexpr (First + 1 == End) {
    work(std::integral_constant<int, First>());
  } else if (constexpr int middle = (First + End) / 2; index < middle) {
    with_index<First, middle>(index, work);
  } else {
    with_index<middle, End>(index, work);
  }
}

}  // namespace quern::cuda
