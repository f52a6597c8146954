// What each composite op means, in terms of simpler ones.
#include <cmath>

#include "ir/builder.h"
#include "ir/per_channel.h"

namespace quern::ir {
namespace {

// [..., a x b] -> [places, a, b], which any rank has room for.
Value split_rows(Value x, int64_t a) {
  const Type type = x.type();
  return reshape(x, {type.shape[0] * (type.inner() / type.columns()), a, type.columns() / a});
}

// Reduces each window of `x` over its taps, after `weigh` has had them as [places, taps, channels].
Value over_taps(Value x, const Windows& windows, Reduce::Function function, auto weigh) {
  const Value rows = apply(windows, x);
  Shape shape = rows.type().shape;
  shape.back() = x.type().columns();
  return reshape(apply(Reduce{function, 1}, weigh(split_rows(rows, taps_of(windows.window)))), shape);
}

// Runs convolve(channels, weight) for each group.
Value in_groups(std::span<const Value> in, int64_t groups, auto convolve) {
  if (groups == 1) return convolve(in[0], in[1]);
  const int64_t channels = in[0].type().columns() / groups;
  const int64_t rows = in[1].type().shape[0].constant / groups;
  std::vector<Value> parts;
  for (int64_t group = 0; group < groups; ++group) {
    const Value x = slice(in[0], group * channels, channels);
    parts.push_back(convolve(x, slice(in[1], group * rows, rows, 0)));
  }
  return concat(parts);
}

}  // namespace

Value MixExperts::expand(std::span<const Value> in) const {
  const Shape shape = in[0].type().shape;
  const Value weights = reshape(softmax(take(in[1], in[2])), {shape[0], shape[1], 1});
  return reshape(sum(in[0] * weights, 1), {shape[0], shape[2]});
}

Value Conv::expand(std::span<const Value> in) const {
  if (groups > 1) {
    return in_groups(in, groups, [&](Value x, Value weight) { return apply(Conv{window}, x, weight); });
  }
  const bool pointwise = window == Window(window.size());
  return matmul(pointwise ? in[0] : apply(Windows{window}, in[0]), in[1]);
}

Value DepthwiseConv::expand(std::span<const Value> in) const {
  return over_taps(in[0], {window}, Reduce::Function::sum, [&](Value taps) { return taps * in[1]; });
}

Value ConvTranspose::expand(std::span<const Value> in) const {
  const std::array types = {in[0].type(), in[1].type()};
  if (groups > 1 && is_per_channel(groups, types[0].columns(), infer(types).columns()))
    return spread_per_channel(window, in[0], in[1]);
  return in_groups(in, groups,
                   [&](Value x, Value weight) { return apply(OverlapAdd{window}, matmul(x, weight)); });
}

Value Pool::expand(std::span<const Value> in) const {
  const bool highest = function == Function::max;
  return over_taps(in[0], {window, highest ? -INFINITY : 0},
                   highest ? Reduce::Function::max : Reduce::Function::mean, [](Value taps) { return taps; });
}

Value GroupNorm::expand(std::span<const Value> in) const {
  const Type type = in[0].type();
  const int64_t inner_places = type.inner() / type.columns();
  Shape shape = has_batch(type) ? Shape{type.shape[0], inner_places} : Shape{type.shape[0] * inner_places};
  shape.insert(shape.end(), {groups, type.columns() / groups});
  const auto over_group = [](Value x) { return mean(mean(x, -3)); };
  const Value x = reshape(in[0], shape);
  const Value centred = x - over_group(x);
  const Value scale = rsqrt(over_group(centred * centred) + epsilon);
  const Value scaled = reshape(centred * scale, type.shape) * in[1];
  return scaled + in[2];
}

Value RmsNorm::expand(std::span<const Value> in) const {
  return in[0] * rsqrt(mean(in[0] * in[0]) + epsilon) * in[1];
}

Value LayerNorm::expand(std::span<const Value> in) const {
  return apply(RmsNorm{epsilon}, in[0] - mean(in[0]), in[1]) + in[2];
}

Value Softmax::expand(std::span<const Value> in) const {
  const Value weights = exp(in[0] - max(in[0]));
  return weights / sum(weights);
}

}  // namespace quern::ir
