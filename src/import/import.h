#pragma once

#include <memory>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

// Presents a Hugging Face folder (config.json and safetensors) with the metadata keys, tensor names and value
// order that the same model has in GGUF, without the tokenizer's keys. Rows are converted as they are read.
// Vectors are F32; matrices keep their stored type. Tensors that the model does not use are left out.
std::shared_ptr<const TensorSource> import_folder(const Path& folder);

}  // namespace quern
