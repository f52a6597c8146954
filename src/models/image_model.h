// Image classifiers. The graph's one symbol is the batch. It takes normalised images, [batch, height, width,
// 3], and gives logits, [batch, classes].
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/tensor_source.h"
#include "ir/graph.h"

namespace quern {

struct ImageModel {
  std::string architecture;
  int64_t height = 0;
  int64_t width = 0;
  int64_t classes = 0;
  ir::Graph graph;
};

bool is_image_architecture(std::string_view architecture);
// Reads no tensor data. Fails, naming every problem, unless the source holds such a model.
ImageModel build_image_model(const TensorSource& source);

}  // namespace quern
