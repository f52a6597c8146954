// Kernels that work on one row of floats.
#include <cmath>
#include <functional>
#include <numeric>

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

template <ir::Unary::Function Function>
void apply_to_all(const float* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes)
    store_some(y + i, count - i, evaluate<Function>(load_some(x + i, count - i)));
}

}  // namespace

const std::string_view variant_name = QUERN_CPU_VARIANT;

void normalise(const float* x, const float* gain, const float* bias, float epsilon, const Activations& output,
               int64_t row) {
  const int64_t count = output.columns;
  const float mean = bias == nullptr ? 0 : reduce(ir::Reduce::Function::mean, x, count);
  const float squares = sum_of(x, count, mean, [&](F32 v) { return (v - mean) * (v - mean); });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
  Writer(output).write_each(row, 0, count, [&](int64_t i, int64_t left) QUERN_INLINE_LAMBDA {
    const F32 y = (load_some(x + i, left) - mean) * scale * load_some(gain + i, left);
    return bias == nullptr ? y : y + load_some(bias + i, left);
  });
}

void mix_rows(const float* x, std::span<const float> weights, const float* residual, float* y,
              int64_t columns) {
  for (int64_t i = 0; i < columns; i += lanes) {
    F32 sum = {};
    for (int64_t row = 0; row < std::ssize(weights); ++row)
      sum = fma(load_some(x + row * columns + i, columns - i), splat(weights[row]), sum);
    store_some(y + i, columns - i, residual == nullptr ? sum : sum + load_some(residual + i, columns - i));
  }
}

void write_row(const float* x, const Activations& output, int64_t row) {
  Writer(output).write_each(row, 0, output.columns,
                            [&](int64_t i, int64_t left) { return load_some(x + i, left); });
}

void unary(ir::Unary::Function function, const float* x, float* y, int64_t count) {
  static constexpr auto kernels = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{&apply_to_all<static_cast<ir::Unary::Function>(Index)>...};
  }(std::make_index_sequence<ir::Unary::functions.size()>());
  kernels[static_cast<size_t>(function)](x, y, count);
}

void binary(ir::Binary::Function function, const float* a, const float* b, bool b_is_one, float* y,
            int64_t count) {
  using enum ir::Binary::Function;
  switch (function) {
    case add: return combine(a, b, b_is_one, y, count, std::plus());
    case subtract: return combine(a, b, b_is_one, y, count, std::minus());
    case multiply: return combine(a, b, b_is_one, y, count, std::multiplies());
    case divide: return combine(a, b, b_is_one, y, count, std::divides());
    case maximum: return combine(a, b, b_is_one, y, count, [](F32 x, F32 limit) { return max(limit, x); });
    case minimum: return combine(a, b, b_is_one, y, count, [](F32 x, F32 limit) { return min(limit, x); });
  }
}

float reduce(ir::Reduce::Function function, const float* x, int64_t count) {
  if (function != ir::Reduce::Function::max) {
    const float sum = sum_of(x, count, 0, [](F32 v) { return v; });
    return function == ir::Reduce::Function::mean ? sum / static_cast<float>(count) : sum;
  }
  F32 highest = splat(-INFINITY);
  for (int64_t i = 0; i < count; i += lanes) highest = max(highest, load_some(x + i, count - i, -INFINITY));
  return max_of_lanes(highest)[0];
}

void reduce_down(ir::Reduce::Function function, const float* x, int64_t rows, int64_t stride, float* y,
                 int64_t columns) {
  constexpr int64_t run = 256;  // as in sum_of()
  const bool highest = function == ir::Reduce::Function::max;
  for (int64_t i = 0; i < columns; i += lanes) {
    F32 total = splat(highest ? -INFINITY : 0.0F);
    for (int64_t first = 0; first < rows; first += run) {
      F32 part = highest ? total : F32{};
      for (int64_t row = first; row < std::min(first + run, rows); ++row) {
        const F32 next = load_some(x + row * stride + i, columns - i);
        part = highest ? max(next, part) : part + next;
      }
      total = highest ? part : total + part;
    }
    store_some(y + i, columns - i,
               function == ir::Reduce::Function::mean ? total / static_cast<float>(rows) : total);
  }
}

void top_k(const float* x, int64_t columns, int32_t* indices, int64_t count) {
  const auto beats = [&](int32_t a, int32_t b) {
    const bool equal = x[a] == x[b] || (std::isnan(x[a]) && std::isnan(x[b]));
    return equal ? a < b : std::isnan(x[a]) || x[a] > x[b];
  };
  const std::span best(indices, count);  // a heap, whose top is the worst
  std::iota(best.begin(), best.end(), 0);
  std::ranges::make_heap(best, beats);
  for (auto next = static_cast<int32_t>(count); next < columns; ++next) {
    if (x[next] <= x[best[0]] || !beats(next, best[0])) continue;
    std::ranges::pop_heap(best, beats);
    best.back() = next;
    std::ranges::push_heap(best, beats);
  }
  std::ranges::sort_heap(best, beats);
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
