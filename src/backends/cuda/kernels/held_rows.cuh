// A product's few input rows, which each block normalises and rounds into its own shared memory.
#pragma once

#include "backends/cuda/kernels/field_unit.cuh"

namespace quern::cuda {

constexpr int most_rows = 8;
constexpr int span_columns = 256;  // what a warp takes at once

// Of one span of each row.
struct SpanFacts {
  float scale[most_rows];
  float squares[most_rows];
  float sum[most_rows];
};

// Several rows are held in F16, for tensor cores, with a scale for each span. One row before quantised
// weights is held as `Integers`. An RMS norm's factor is left for the end, so no warp waits for another's
// squares.
struct HeldRows {
  Rows source;
  int rows, columns, spans;

  constexpr int row_bytes() const { return 2 * spans * span_columns + 16; }  // rows start in different banks
  constexpr int facts_offset() const { return rows * row_bytes(); }
  constexpr int factors_offset() const {
    return facts_offset() + spans * static_cast<int>(sizeof(SpanFacts));
  }
  constexpr int bytes(bool integers) const {
    return factors_offset() + (integers ? spans * span_columns / 2 : 0);
  }

  __device__ SpanFacts* facts(uint8_t* shared) const {
    return reinterpret_cast<SpanFacts*>(shared + facts_offset());
  }

  // Of the unit's columns that this lane multiplies.
  __device__ Integers integers(const uint8_t* shared, int unit, int lane) const {
    const auto* pairs = reinterpret_cast<const uint4*>(shared) + 8 * unit + lane % 4 * 2;
    const uint4 first = pairs[0];
    const uint4 second = pairs[1];
    const float2 factors = reinterpret_cast<const float2*>(shared + factors_offset())[4 * unit + lane % 4];
    return {
        {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w}, factors.x, factors.y};
  }

  // What a row's results are still to be multiplied by.
  __device__ float last_factor(uint8_t* shared, int row) const {
    if (source.gain == nullptr || source.bias != nullptr) return 1;
    float squares = 0;
#pragma unroll 8
    for (int span = 0; span < spans; ++span) squares += facts(shared)[span].squares[row];
    return rsqrtf(__fdividef(squares, columns) + source.epsilon);
  }

  template <bool AsIntegers>
  __device__ void fill(const float* x, uint8_t* shared) const {
    columns % 8 == 0 ? fill<AsIntegers, true>(x, shared) : fill<AsIntegers, false>(x, shared);
  }

 private:
  __device__ static int first_of(int span) { return span * span_columns + threadIdx.x % 32 * 8; }
  __device__ static float square(float x) { return x * x; }
  __device__ float count_in(int span) const { return min(span_columns, columns - span * span_columns); }

  __device__ void hold_halves(uint8_t* shared, int row, int span, const Numbers<8>& values) const {
    float largest = 0;
    for (const float value : values.at) largest = fmaxf(largest, fabsf(value));
    const float2 scales = half_scales(warp_max(largest));
    store_halves(shared + row * row_bytes() + 2 * first_of(span), values.times(scales.x));
    if (threadIdx.x % 32 == 0) facts(shared)[span].scale[row] = scales.y;
  }

  __device__ void hold_integers(uint8_t* shared, int span, const Numbers<8>& values) const {
    uint32_t largest = 0;  // as bits, NaN is the largest of all
    for (const float value : values.at) largest = max(largest, __float_as_uint(value) & 0x7FFFFFFF);
    largest = max(largest, __shfl_xor_sync(all_lanes, largest, 1));
    // Integers stay below 2^14, so that none rounds up out of range. They are the low bits of these sums.
    const float2 scales = half_scales(__uint_as_float(largest));
    uint32_t bits[8];
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      bits[i] = __float_as_uint(fmaf(values.at[i], scales.x / 2, 12582912.0F));
      sum += static_cast<int>(bits[i] - 0x4B400000);
    }
    *reinterpret_cast<uint4*>(shared + 2 * first_of(span)) = {
        __byte_perm(bits[0], bits[2], 0x5410), __byte_perm(bits[1], bits[3], 0x5410),
        __byte_perm(bits[4], bits[6], 0x5410), __byte_perm(bits[5], bits[7], 0x5410)};
    sum += __shfl_xor_sync(all_lanes, sum, 1);
    const float scale = largest < 0x7F800000 ? 2 * scales.y : NAN;
    if (threadIdx.x % 2 == 0)
      reinterpret_cast<float2*>(shared + factors_offset())[first_of(span) / 16] = {
          scale, scale * static_cast<float>(sum)};
  }

  // Calls work(row, span) for those that are this warp's.
  template <class Work>
  __device__ void each_span(Work work) const {
    for (int row = 0, span = threadIdx.x / 32;; span += blockDim.x / 32) {
      while (span >= spans) span -= spans, ++row;
      if (row >= rows) return;
      work(row, span);
    }
  }

  template <bool AsIntegers, bool Whole>
  __device__ void fill(const float* x, uint8_t* shared) const {
    SpanFacts* known = facts(shared);
    const auto read = [&](const float* row, int span) {
      return Numbers<8>::of<Whole>(row, first_of(span), columns);
    };
    const auto hold = [&](int row, int span, const Numbers<8>& values) {
      AsIntegers ? hold_integers(shared, span, values) : hold_halves(shared, row, span, values);
    };
    if (source.gain == nullptr && rows == 1) {
      constexpr int batch = Whole ? 4 : 1;
      const int warps = blockDim.x / 32;
      for (int span = threadIdx.x / 32; span < spans; span += batch * warps) {
        Numbers<8> values[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i) values[i] = read(x, span + i * warps);
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (span + i * warps < spans) hold(0, span + i * warps, values[i]);
        }
      }
    } else if (source.gain == nullptr) {
      each_span([&](int row, int span) { hold(row, span, read(x + row * columns, span)); });
    } else if (source.bias == nullptr) {
      each_span([&](int row, int span) {
        Numbers<8> values = read(x + row * columns, span);
        const Numbers<8> gains = read(source.gain, span);
        float squares = 0;
#pragma unroll
        for (int i = 0; i < 8; ++i) squares += square(values.at[i]), values.at[i] *= gains.at[i];
        squares = across_warp(squares, Add());
        hold(row, span, values);
        if (threadIdx.x % 32 == 0) known[span].squares[row] = squares;
      });
    } else {
      each_span([&](int row, int span) { measure(row, span, read(x + row * columns, span), known[span]); });
      __syncthreads();
      each_span([&](int row, int span) {
        Numbers<8> values = read(x + row * columns, span);
        const Numbers<8> gains = read(source.gain, span);
        const Numbers<8> biases = read(source.bias, span);
        const float2 norm = mean_and_factor(row, known);
#pragma unroll
        for (int i = 0; i < 8; ++i)
          values.at[i] = (values.at[i] - norm.x) * norm.y * gains.at[i] + biases.at[i];
        hold(row, span, values);
      });
    }
  }

  // A span's squares are about its own mean, so that one pass gives a layer norm all that it needs.
  __device__ void measure(int row, int span, const Numbers<8>& values, SpanFacts& known) const {
    float sum = 0;
    for (const float value : values.at) sum += value;
    sum = across_warp(sum, Add());
    const float mean = sum / count_in(span);
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) squares += first_of(span) + i < columns ? square(values.at[i] - mean) : 0;
    squares = across_warp(squares, Add());
    if (threadIdx.x % 32 == 0) known.sum[row] = sum, known.squares[row] = squares;
  }

  __device__ float2 mean_and_factor(int row, const SpanFacts* known) const {
    float mean = 0;
    for (int span = 0; span < spans; ++span) mean += known[span].sum[row];
    mean /= columns;
    float squares = 0;
    for (int span = 0; span < spans; ++span)
      squares += known[span].squares[row] +
                 count_in(span) * square(__fdividef(known[span].sum[row], count_in(span)) - mean);
    return {mean, rsqrtf(__fdividef(squares, columns) + source.epsilon)};
  }
};

}  // namespace quern::cuda
