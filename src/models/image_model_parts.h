// The image architectures, and what they share. Widths and window sizes come from the tensors' shapes.
#pragma once

#include <string_view>
#include <vector>

#include "models/blocks.h"

namespace quern {

Value resnet(const Scope& w, Value images);
Value mobilenet_v3(const Scope& w, Value images);
Value convnext(const Scope& w, Value images);

enum class Padding : uint8_t {
  none,
  centred,  // half a window on each side
  same,     // TensorFlow's: only what the last window needs, with the odd row or column at the end
};

// The square window of this size over [batch, height, width, channels].
ir::Window square_window(Value x, int64_t size, int64_t stride, Padding padding);

// A linear layer, at each place.
Value pointwise(Value x, const Scope& w);
Value square_conv(Value x, const Scope& w, int64_t stride, Padding padding, int64_t groups = 1);
Value square_depthwise(Value x, const Scope& w, int64_t stride, Padding padding);
// [batch, height, width, channels] -> [batch, channels]
Value global_mean(Value x);

// The setting "stage_depths": how many blocks each stage has.
std::vector<int64_t> stage_depths(const ModelFile& file);
// A setting with one small positive number for each stage.
std::vector<int64_t> per_stage(const ModelFile& file, std::string_view key);

}  // namespace quern
