// Kernels that work on one row of floats.
#include <cmath>
#include <functional>

#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/math.h"

namespace quern::cpu {
namespace {

// The sum of term(x), where the term of `neutral` is zero.
QUERN_INLINE float sum_of(const float* x, int64_t count, float neutral, auto term) {
  // Short runs keep rounding errors from piling up in a long row, and overlap in time.
  constexpr int64_t run = 16 * lanes;
  F32 total = {};
  for (int64_t first = 0; first < count; first += run) {
    F32 sum = {};
    for (int64_t i = first; i < std::min(first + run, count); i += lanes) {
      sum += term(load_some(x + i, count - i, neutral));
    }
    total += sum;
  }
  return sum_of_lanes(total)[0];
}

QUERN_INLINE void combine(const float* a, const float* b, bool b_is_one, float* y, int64_t count,
                          auto function) {
  for (int64_t i = 0; i < count; i += lanes) {
    const F32 second = b_is_one ? splat(*b) : load_some(b + i, count - i, 1);
    store_some(y + i, count - i, function(load_some(a + i, count - i), second));
  }
}

}  // namespace

const std::string_view variant_name = QUERN_CPU_VARIANT;

void normalise(const float* x, const float* gain, const float* bias, float epsilon, const Activations& output,
               int64_t row) {
  const int64_t count = output.columns;
  const float mean =
      bias == nullptr ? 0 : reduce(ir::Reduce::Function::sum, x, count) / static_cast<float>(count);
  const float squares = sum_of(x, count, mean, [&](F32 v) { return (v - mean) * (v - mean); });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
  Writer(output).write_each(row, 0, count, [&](int64_t i, int64_t left) QUERN_INLINE_LAMBDA {
    const F32 y = (load_some(x + i, left) - mean) * scale * load_some(gain + i, left);
    return bias == nullptr ? y : y + load_some(bias + i, left);
  });
}

void write_row(const float* x, const Activations& output, int64_t row) {
  Writer(output).write_each(row, 0, output.columns,
                            [&](int64_t i, int64_t left) { return load_some(x + i, left); });
}

void unary(ir::Unary::Function function, const float* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    store_some(y + i, count - i, evaluate(function, load_some(x + i, count - i)));
  }
}

void binary(ir::Binary::Function function, const float* a, const float* b, bool b_is_one, float* y,
            int64_t count) {
  using enum ir::Binary::Function;
  switch (function) {
    case add: return combine(a, b, b_is_one, y, count, std::plus());
    case subtract: return combine(a, b, b_is_one, y, count, std::minus());
    case multiply: return combine(a, b, b_is_one, y, count, std::multiplies());
    case divide: return combine(a, b, b_is_one, y, count, std::divides());
  }
}

float reduce(ir::Reduce::Function function, const float* x, int64_t count) {
  if (function == ir::Reduce::Function::sum) return sum_of(x, count, 0, [](F32 v) { return v; });
  F32 highest = splat(-INFINITY);
  for (int64_t i = 0; i < count; i += lanes) highest = max(highest, load_some(x + i, count - i, -INFINITY));
  return max_of_lanes(highest)[0];
}

void rotate(const float* x, const float* rotations, int64_t rotated, float* y, int64_t heads,
            int64_t head_size) {
  const F32 signs = to_float((lane_numbers() & 1) * 2 - 1);
  for (int64_t i = 0; i < rotated; i += lanes) {
    const F32 turns = load_some(rotations + i, rotated - i);
    const F32 cosines = permute<[](int lane) { return lane & ~1; }>(turns);
    const F32 sines = permute<[](int lane) { return lane | 1; }>(turns) * signs;
    for (int64_t at = i; at < heads * head_size; at += head_size) {
      const F32 pairs = load_some(x + at, rotated - i);
      store_some(y + at, rotated - i,
                 fma(pairs, cosines, permute<[](int lane) { return lane ^ 1; }>(pairs) * sines));
    }
  }
  for (int64_t at = rotated; rotated < head_size && at < heads * head_size; at += head_size) {
    std::copy_n(x + at, head_size - rotated, y + at);
  }
}

}  // namespace quern::cpu
