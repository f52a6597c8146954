// ConvNeXt. Each block's layer scale is folded into its last linear layer.
#include "models/image_model_parts.h"

namespace quern {
namespace {

using enum Padding;

Value patch_stem(const Scope& w, Value images) {
  if (w.file->flag("overlapping_stem", false)) {
    return square_conv(square_conv(images, w["0"], 2, centred), w["1"], 2, centred);
  }
  return square_conv(images, w["0"], w.file->count("patch_size"), none);
}

Value block(const Scope& w, Value x, float epsilon) {
  const Value mixed = layer_norm(square_depthwise(x, w["depthwise"], 1, centred), w["norm"], epsilon);
  return pointwise(gelu(pointwise(mixed, w["expand"])), w["project"]) + x;
}

}  // namespace

Value convnext(const Scope& w, Value images) {
  const ModelFile& file = *w.file;
  const float epsilon = file.real("layer_norm_epsilon");
  Value x = layer_norm(patch_stem(w["stem"], images), w["stem"]["norm"], epsilon);
  for (int64_t layer = 0; const int64_t depth : stage_depths(file)) {
    for (int64_t index = 0; index < depth; ++index, ++layer) {
      const Scope own = w.layer(layer);
      if (index == 0 && layer > 0) {
        x = square_conv(layer_norm(x, own["downsample_norm"], epsilon), own["downsample"], 2, none);
      }
      x = block(own, x, epsilon);
    }
  }
  x = file.flag("norm_before_pooling", false) ? global_mean(layer_norm(x, w["output_norm"], epsilon))
                                              : layer_norm(global_mean(x), w["output_norm"], epsilon);
  if (w["hidden"].has("weight")) x = gelu(pointwise(x, w["hidden"]));
  return pointwise(x, w["output"]);
}

}  // namespace quern
