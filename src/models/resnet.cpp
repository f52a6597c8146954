// ResNet, with its wide, grouped (ResNeXt) and deep-stem variants.
#include <array>

#include "models/image_model_parts.h"

namespace quern {
namespace {

using enum Padding;

Value stem(const Scope& w, Value x) {
  x = relu(square_conv(x, w["0"], 2, centred));
  if (w.file->flag("deep_stem", false)) {
    x = relu(square_conv(x, w["1"], 1, centred));
    x = relu(square_conv(x, w["2"], 1, centred));
  }
  return apply(ir::Pool{ir::Pool::Function::max, square_window(x, 3, 2, centred)}, x);
}

Value shortcut(const Scope& w, Value x, int64_t stride) {
  if (stride == 1) return w.has("weight") ? pointwise(x, w) : x;
  if (!w.file->flag("pooled_shortcuts", false)) return square_conv(x, w, stride, centred);
  // A lone last row is its own mean, so it is repeated where a pool would pad with zeros.
  for (const int64_t axis : {1, 2}) {
    const int64_t extent = x.type().shape[axis].constant;
    if (extent % 2 == 1) x = concat(std::array{x, slice(x, extent - 1, 1, axis)}, axis);
  }
  return pointwise(apply(ir::Pool{ir::Pool::Function::mean, square_window(x, 2, 2, none)}, x), w);
}

Value basic_block(const Scope& w, Value x, int64_t stride) {
  const Value skipped = shortcut(w["shortcut"], x, stride);
  x = relu(square_conv(x, w["conv1"], stride, centred));
  return relu(square_conv(x, w["conv2"], 1, centred) + skipped);
}

Value bottleneck(const Scope& w, Value x, int64_t stride) {
  const Value skipped = shortcut(w["shortcut"], x, stride);
  x = relu(pointwise(x, w["conv1"]));
  x = relu(square_conv(x, w["conv2"], stride, centred, w.file->count("groups", 1)));
  return relu(pointwise(x, w["conv3"]) + skipped);
}

}  // namespace

Value resnet(const Scope& w, Value images) {
  const auto block = w.file->flag("bottleneck", false) ? bottleneck : basic_block;
  Value x = stem(w["stem"], images);
  for (int64_t layer = 0; const int64_t depth : stage_depths(*w.file)) {
    for (int64_t index = 0; index < depth; ++index, ++layer) {
      x = block(w.layer(layer), x, index == 0 && layer > 0 ? 2 : 1);
    }
  }
  return pointwise(global_mean(x), w["output"]);
}

}  // namespace quern
