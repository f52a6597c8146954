// MobileNetV3.
#include "models/image_model_parts.h"

namespace quern {
namespace {

using Activation = Value (*)(Value);

Value squeeze_and_excite(const Scope& w, Value x) {
  const Value gates = hard_sigmoid(pointwise(relu(pointwise(global_mean(x), w["squeeze"])), w["excite"]));
  return x * reshape(gates, {x.type().shape[0], 1, 1, x.type().columns()});
}

Value inverted_residual(const Scope& w, Value x, int64_t stride, Padding padding, Activation activation) {
  Value y = w["expand"].has("weight") ? activation(pointwise(x, w["expand"])) : x;
  y = activation(square_depthwise(y, w["depthwise"], stride, padding));
  if (w["squeeze"].has("weight") || w["excite"].has("weight")) y = squeeze_and_excite(w, y);
  y = pointwise(y, w["project"]);
  return stride == 1 && y.type() == x.type() ? y + x : y;
}

}  // namespace

Value mobilenet_v3(const Scope& w, Value images) {
  const ModelFile& file = *w.file;
  const Padding padding = file.flag("same_padding", false) ? Padding::same : Padding::centred;
  const Activation activation = file.flag("hard_swish", true) ? ir::hard_swish : ir::relu;
  const int64_t relu_stages = file.count("relu_stage_count");
  const std::vector<int64_t> depths = stage_depths(file);
  const std::vector<int64_t> strides = per_stage(file, "stage_strides");

  Value x = activation(square_conv(images, w["stem"], 2, padding));
  for (int64_t stage = 0, layer = 0; stage < std::ssize(depths); ++stage) {
    for (int64_t index = 0; index < depths[stage]; ++index, ++layer) {
      x = inverted_residual(w.layer(layer), x, index == 0 ? strides[stage] : 1, padding,
                            stage < relu_stages ? ir::relu : activation);
    }
  }
  for (int64_t index = 0; index < file.count("feature_layer_count"); ++index) {
    x = activation(pointwise(x, w["features"][std::to_string(index)]));
  }
  return pointwise(activation(pointwise(global_mean(x), w["hidden"])), w["output"]);
}

}  // namespace quern
