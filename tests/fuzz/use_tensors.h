#pragma once

#include <vector>

#include "formats/tensor_source.h"
#include "harness.h"
#include "quant/codec.h"

namespace quern::fuzz {

// Decodes every byte that the source offers.
inline void use_tensors(const TensorSource& source) {
  for (size_t index = 0; const TensorInfo& tensor : source.tensors()) {
    if (tensor.format != nullptr) {
      const Bytes bytes = source.read(index, 0, tensor.rows());
      require(std::ssize(bytes.data) == tensor.bytes(), "a tensor has the bytes of its shape");
      std::vector<float> values(tensor.rows() * tensor.columns());
      decode(*tensor.format, bytes.data, values);
    }
    ++index;
  }
}

}  // namespace quern::fuzz
