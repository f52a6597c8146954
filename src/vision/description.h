#pragma once

#include <string>
#include <vector>

#include "formats/tensor_source.h"
#include "image/preprocessing.h"
#include "models/image_model.h"

namespace quern {

// All that a source says of an image model, short of its weights.
struct ImageModelDescription {
  ImageModel model;
  Preprocessing preprocessing;
  std::vector<std::string> labels;  // none, or one for each class
  bool has_imagenet_classes = false;
};

// Reads no tensor data. Fails unless quern can run the model.
ImageModelDescription describe_image_model(const TensorSource& source);

}  // namespace quern
