// What happens to a sum between the tensor cores and memory.
#pragma once

#include "backends/cuda/kernels/pages.cuh"

namespace quern::cuda {

// x times the logistic function of t.
__device__ inline float gated(float x, float t) { return __fdividef(x, 1 + __expf(fminf(-t, 80))); }

// sinf() would give every caller a stack. Whole turns come off in double precision instead.
__device__ inline float sine(float x) {
  const double turns = x * 0.15915494309189535;
  const double half_turns = 2 * (turns - rint(turns));
  return sinpif(
      static_cast<float>(fabs(half_turns) > 0.5 ? copysign(1.0, half_turns) - half_turns : half_turns));
}

// A call, because many copies of this would scatter an epilogue over more code than the cache holds.
template <int Count>
__device__ __noinline__ Numbers<Count> evaluated(Unary function, Numbers<Count> numbers) {
  const auto each = [&](auto of) {
#pragma unroll
    for (float& x : numbers.at) x = of(x);
    return numbers;
  };
  switch (function) {
    case Unary::none: break;
    case Unary::silu: return each([](float x) { return gated(x, x); });
    case Unary::gelu_tanh:
      return each([](float x) { return gated(x, x * fmaf(x * x, 0.0713548163F, 1.5957691216F)); });
    case Unary::exp: return each([](float x) { return expf(x); });
    case Unary::rsqrt: return each([](float x) { return rsqrtf(x); });
    case Unary::relu: return each([](float x) { return x < 0 ? 0 : x; });
    case Unary::gelu: return each([](float x) { return x / 2 * (1 + erff(x * 0.70710678F)); });
    case Unary::sigmoid: return each([](float x) { return x != x ? x : gated(1, x); });
    case Unary::tanh: return each([](float x) { return tanhf(x); });
    case Unary::hard_swish: return each([](float x) { return x * __saturatef((x + 3) * (1.0F / 6)); });
    case Unary::hard_sigmoid:
      return each([](float x) { return x != x ? x : __saturatef((x + 3) * (1.0F / 6)); });
    case Unary::log: return each([](float x) { return logf(x); });
    case Unary::sqrt: return each([](float x) { return sqrtf(x); });
    case Unary::abs: return each([](float x) { return fabsf(x); });
    case Unary::sin: return each([](float x) { return sine(x); });
  }
  return numbers;
}

template <int Count>
__device__ void evaluate(Unary function, Numbers<Count>& numbers) {
  if (function != Unary::none) numbers = evaluated(function, numbers);
}

// The end of `Count` neighbouring results. The length of `Whole` rows is a multiple of that.
template <int Count, bool Whole>
class Ending {
 public:
  Ending() = default;

  // This touches no memory.
  __device__ Ending(int column, const Cells& cells = {}) : column_(column) {
    if (cells.cache == nullptr) return;
    in_head_ = static_cast<uint32_t>(column) % cells.head_size;
    in_page_ = place_in_page(cells, static_cast<uint32_t>(column) / cells.head_size, in_head_);
    // So that the divisions are not put off until time is short.
    asm volatile("" : "+r"(in_head_), "+r"(in_page_));
  }

  // Starts the loads, so it is best called early.
  __device__ void fetch(const Epilogue& epilogue, int64_t row, int columns, const Cells& cells = {}) {
    using Some = Numbers<Count>;
    bias_ = Some::template of<Whole>(epilogue.bias, column_, epilogue.bias != nullptr ? columns : 0);
    const bool adds = epilogue.residual != nullptr;
    const int length = adds ? columns : cells.rotations.columns;
    other_ = Some::template of<Whole>((adds ? epilogue.residual : cells.rotations.table) + row * length,
                                      adds ? column_ : in_head_, length);
    if (cells.cache != nullptr) slot_ = cells.slots[row];
  }

  __device__ void fetch(const Product& product, int64_t row) {
    fetch(product.epilogue, row, static_cast<int>(product.weight.rows), product.cells);
  }

  __device__ void apply(const Epilogue& epilogue, Numbers<Count>& y,
                        const Numbers<Count>& multiplier = Numbers<Count>(1)) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) y.at[i] += bias_.at[i];
    evaluate(epilogue.activation, y);
#pragma unroll
    for (int i = 0; i < Count; ++i) y.at[i] *= multiplier.at[i];
    if (epilogue.residual == nullptr) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) y.at[i] += other_.at[i];
    evaluate(epilogue.last_activation, y);
  }

  __device__ void store(const Product& product, int64_t row, Numbers<Count> y,
                        const Numbers<Count>& multiplier) const {
    apply(product.epilogue, y, multiplier);
    if (product.y != nullptr)
      return y.template put<Whole>(product.y + row * product.weight.rows, column_,
                                   static_cast<int>(product.weight.rows));
    if constexpr (Count > 1)
      store_cell(product.cells, slot_, in_page_,
                 in_head_ < product.cells.rotations.columns ? turned(y, other_) : y);
  }

 private:
  int column_ = 0, in_head_ = 0, in_page_ = 0;
  int32_t slot_ = 0;
  Numbers<Count> bias_;
  Numbers<Count> other_;  // the residual, or the turns
};

}  // namespace quern::cuda
