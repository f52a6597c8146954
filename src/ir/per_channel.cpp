#include "ir/per_channel.h"

#include <algorithm>
#include <numeric>

#include "ir/weight_view.h"

namespace quern::ir {
namespace {

Value decoded(Value weight) {
  if (weight.type().kind != Kind::weight) return weight;
  Weight floats = *weight.builder->node_of(weight).as<Weight>();
  floats.kind = Kind::floats;
  return weight.builder->add(std::move(floats));
}

// From a weight that holds [outer, taps, inner] to floats [taps, outer x inner]. Its values move as it loads
// if they can, and otherwise in each run.
Value taps_first(Value weight, int64_t outer, const Window& window, int64_t inner) {
  Shape shape = {outer};
  for (const WindowAxis& axis : window) shape.emplace_back(axis.size);
  shape.emplace_back(inner);
  std::vector<int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  const auto* stored = weight.builder->node_of(weight).as<Weight>();
  if (stored != nullptr && !transposes_freely(*stored, shape)) weight = decoded(weight);
  return decoded(reshape(transpose(reshape(weight, shape), order), {taps_of(window), outer * inner}));
}

// [..., a b c] -> [..., a b c a b c]. Many copies are made in stages, since a window may have billions of
// taps.
Value tiled(Value x, int64_t times) {
  constexpr int64_t at_once = 64;
  const bool in_stages = times > at_once;
  std::vector<Value> parts(in_stages ? times % at_once : times, x);
  if (in_stages) parts.push_back(tiled(tiled(x, at_once), times / at_once));
  return parts.size() == 1 ? parts[0] : concat(parts);
}

// [..., a b c] -> [..., a a b b c c]
Value each_repeated(Value x, int64_t times) {
  if (times == 1) return x;
  const Type type = x.type();
  const Dim places = type.shape[0] * (type.inner() / type.columns());
  Shape shape = type.shape;
  shape.back() = type.columns() * times;
  return reshape(transpose(reshape(tiled(x, times), {places, times, type.columns()}), {0, 2, 1}), shape);
}

}  // namespace

bool is_per_channel(int64_t groups, int64_t channels, int64_t outputs) {
  return groups == channels && outputs % groups == 0 && outputs / groups <= groups;
}

Value convolve_per_channel(const Window& window, Value x, Value weight) {
  const int64_t outputs = weight.type().shape[0].constant;
  const Value filter = taps_first(weight, outputs, window, 1);
  return apply(DepthwiseConv{window}, each_repeated(x, outputs / x.type().columns()), filter);
}

Value spread_per_channel(const Window& window, Value x, Value weight) {
  const int64_t channels = x.type().columns();
  const int64_t taps = taps_of(window);
  const int64_t multiplier = weight.type().shape[0].constant / taps / channels;
  const Value filter = taps_first(weight, channels, window, multiplier);
  const Value rows = tiled(each_repeated(x, multiplier), taps);
  return apply(OverlapAdd{window}, rows * reshape(filter, {rows.type().columns()}));
}

}  // namespace quern::ir
