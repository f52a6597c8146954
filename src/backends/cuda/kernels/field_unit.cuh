// A unit of a format that is not plain. A lane reads its columns from the file's own fields, as
// quant/fields.h does, into a byte for each level.
#pragma once

#include "backends/cuda/kernels/unit.cuh"
#include "quant/fields.h"

namespace quern::cuda {

// A source for Fields.
struct TileRow {
  using Word = uint32_t;
  using Float = float;

  const uint8_t* block;
  uint32_t row;
  const uint32_t* grid;

  __device__ Word word(uint32_t offset) const { return at<uint32_t>(offset); }
  template <int Bytes>
  __device__ Word narrow(int offset) const {
    return at<std::conditional_t<Bytes == 1, uint8_t, uint16_t>>(offset);
  }
  __device__ Float half(int offset) const { return widen(narrow<2>(offset)); }
  __device__ Word grid_entry(Word code) const { return __ldg(grid + code); }

  template <ByteTable Table>
  __device__ static Word look_up(Word codes) {
    constexpr ByteTable table = Table;
    const uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(table.words[0], table.words[1], nibbles & 0x7777),
                       __byte_perm(table.words[2], table.words[3], nibbles & 0x7777),
                       (nibbles >> 1 & 0x4444) | 0x3210);
  }
  __device__ static int to_int(Word word) { return static_cast<int>(word); }
  __device__ static Float with_bits(Word word) { return __uint_as_float(word); }
  __device__ static Float to_float(int number) { return static_cast<Float>(number); }
  __device__ static Float widen(Word half) { return __low2float(halves_of(half)); }

 private:
  template <class T>
  __device__ T at(uint32_t offset) const {
    return reinterpret_cast<const T*>(block + offset * tile_rows)[row];
  }
};

// Sixteen columns of a row.
struct Sixteen {
  uint32_t levels[4];
  int zero;
  float scale, minimum;

  // `column` counts from the block at `blocks`.
  template <int Index>
  __device__ static Sixteen read(const Matrix& matrix, const uint8_t* blocks, uint32_t row, uint32_t column) {
    constexpr uint32_t block_values = format::all[Index]->block_values;
    constexpr uint32_t block_bytes = format::all[Index]->block_bytes;
    constexpr uint32_t group_values = format::all[Index]->group_values;
    constexpr int zero = format::all[Index]->level_zero();
    const Fields<*format::all[Index], TileRow> fields = {
        {blocks + column / block_values * block_bytes * tile_rows, row, matrix.grid}};
    const uint32_t first = column % block_values;
    Sixteen found = {{}, zero, fields.scale(first / group_values), 0};
    if constexpr (format::all[Index]->has_minimum()) found.minimum = fields.minimum(first / group_values);
#pragma unroll
    for (uint32_t step = 0; step < 4; ++step) found.levels[step] = fields.template levels<zero>(first, step);
    return found;
  }

  __device__ float operator[](int column) const {
    const uint32_t word = column < 8 ? levels[column < 4 ? 0 : 1] : levels[column < 12 ? 2 : 3];
    return scale * static_cast<float>(static_cast<int>(word >> column % 4 * 8 & 0xFF) - zero) + minimum;
  }
};

// With no `Index` it serves all such formats, which spares the larger kernels many copies of themselves.
template <int Index = 0>
class FieldUnit {
 public:
  static constexpr bool has_codes = true;
  static constexpr bool is_small = Index != 0;
  static constexpr int in_chunk = 4;
  static constexpr bool has_whole_runs = Index != 0 && format::all[Index]->block_values == 256;

  __device__ __forceinline__ FieldUnit(const Matrix& matrix, const uint8_t* chunk, int unit, int lane) {
    const auto read = [&](auto index) QUERN_INLINE_LAMBDA {
      const uint32_t column = unit * unit_columns + static_cast<uint32_t>(lane) % 4 * 16;
#pragma unroll
      for (int row = 0; row < 2; ++row)
        rows_[row] = Sixteen::read<decltype(index)::value>(matrix, chunk, lane / 4 + 8 * row, column);
    };
    if constexpr (Index == 0) {
      with_index<plain_formats, format::all.size()>(matrix.format, read);
    } else {
      read(std::integral_constant<int, Index>());
    }
  }

  // As in Unit. Levels lend the scale a factor of 16, since a small one would lose bits in F16.
  __device__ void decode(int step, uint32_t* a) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const Sixteen& row = rows_[part % 2];
      const half2 codes = halves_of(__byte_perm(row.levels[step], 0x64646464, part < 2 ? 0x4140 : 0x4342));
      a[part] =
          bits_of(__hfma2(__hfma2(codes, halves_of(0x2C002C00), halves_of(0x10001 * (0xD400 + row.zero))),
                          __float2half2_rn(16 * row.scale), __float2half2_rn(row.minimum)));
    }
  }

  __device__ void add_products(const Integers& x, float (&sums)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Sixteen& own = rows_[row];
      int dot = 0;
#pragma unroll
      for (int step = 0; step < 4; ++step)
        dot = x.add_four(dot, step, __byte_perm(own.levels[step], 0, 0x3120));
      sums[row] += (static_cast<float>(dot) * x.scale - static_cast<float>(own.zero) * x.sum) * own.scale;
      if constexpr (format::all[Index]->has_minimum()) sums[row] += x.sum * own.minimum;
    }
  }

 private:
  Sixteen rows_[2];
};

// A kernel serves the plain formats or the others. With all of them it would be too large to inline.
enum class Units { plain, fields, fields_as_one };

// Calls work() with the std::type_identity of a packed format's unit.
template <Units Which, class Work>
__device__ __forceinline__ void with_unit(int format, Work work) {
  // CUDA 13.0's assembler waits for each of a warpgroup's products unless F16's loop is the kernel's first.
  static_assert(format::all[1] == &format::f16);
  if (Which != Units::fields && format == 1) return work(std::type_identity<Unit<1>>());
  if constexpr (Which == Units::plain) {
    with_index<2, plain_formats>(format, [&](auto index) QUERN_INLINE_LAMBDA {
      work(std::type_identity<Unit<decltype(index)::value>>());
    });
  } else if constexpr (Which == Units::fields_as_one) {
    work(std::type_identity<FieldUnit<>>());
  } else {
    with_index<plain_formats, format::all.size()>(format, [&](auto index) QUERN_INLINE_LAMBDA {
      work(std::type_identity<FieldUnit<decltype(index)::value>>());
    });
  }
}

}  // namespace quern::cuda
