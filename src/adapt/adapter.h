// LoRA adapters and control vectors, read and fitted to one model's tensors.
#pragma once

#include <map>
#include <optional>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

// What is added to a matrix: the sum, over the ranks, of `up` times `down`.
struct LowRank {
  int64_t rank = 0;
  std::vector<float> down;  // [rank, inputs]
  std::vector<float> up;    // [rank, outputs]
};

struct SourceTensor {
  std::shared_ptr<const TensorSource> source;
  size_t index = 0;

  const TensorInfo& info() const { return source->tensors()[index]; }
  std::vector<float> floats() const;
};

// The sum of any number of adapters. Names are GGUF's.
struct Changes {
  std::map<std::string, std::vector<LowRank>> matrices;  // one for each expert, or just one
  std::map<std::string, SourceTensor> replacements;
  std::map<int64_t, std::vector<float>> directions;  // added to these layers' outputs
};

struct AdapterOptions {
  float scale = 1;
  int64_t first_layer = 0;            // that a control vector steers
  std::optional<int64_t> last_layer;  // otherwise the model's last
};

// `path` is a GGUF file of either kind, PEFT's folder, or a file in that.
void add_adapter(const Path& path, const AdapterOptions& options, const TensorSource& model,
                 Changes& changes);

}  // namespace quern
