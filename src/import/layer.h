// One layer's tensors on their way from a checkpoint to GGUF's names and orders.
#pragma once

#include <functional>

#include "import/imported_model.h"

namespace quern {

// Names are without the layer's prefix. A tensor that the checkpoint lacks is left out, and one of another
// shape than config.json calls for is an error.
class Layer {
 public:
  Layer(ImportedModel& model, std::string prefix, std::string stored_prefix)
      : model_(model), prefix_(std::move(prefix)), stored_prefix_(std::move(stored_prefix)) {}
  Layer(ImportedModel& model, uint32_t index, std::string_view stored_list = "layers");

  bool has(const std::string& stored) const { return model_.stored(stored_prefix_ + stored) != nullptr; }
  void add_tensor(const std::string& name, const std::string& stored) const;
  // These add ".weight" to both names, and the second ".bias" too.
  void add(const std::string& name, const std::string& stored) const {
    add_tensor(name + ".weight", stored + ".weight");
  }
  void add_with_bias(const std::string& name, const std::string& stored) const;
  // A norm's gain that is stored less one.
  void add_shifted(const std::string& name, const std::string& stored) const;
  // As ImportedModel's, for `part`: "weight" or "bias".
  void add_interleaved(const std::string& name, const std::string& stored, const std::string& part,
                       int64_t heads, int64_t size) const;

  // For each place of the result, the stored place.
  using Order = std::function<int64_t(int64_t)>;
  // The result has `shape`. Its rows are chosen from the stored ones.
  void add_rows(const std::string& name, const std::string& stored, const std::vector<int64_t>& stored_shape,
                const std::vector<int64_t>& shape, Order order) const;
  // Likewise `count` of each row's columns.
  void add_columns(const std::string& name, const std::string& stored, std::vector<int64_t> stored_shape,
                   int64_t count, Order order) const;
  // An F32 vector of change(each stored value), in that order.
  void add_vector(const std::string& name, const std::string& stored, int64_t length, Order order,
                  float (*change)(float) = nullptr) const;
  // One stack from the matrices whose names `stored` gives.
  void add_stack(const std::string& name, const std::function<std::string(int64_t)>& stored,
                 const std::vector<int64_t>& shape) const;
  // A stack [experts, rows, columns] from every `step`th row, from `first`, of gpt-oss's: either transposed,
  // or in MXFP4's two parts.
  void add_spaced_rows(const std::string& name, const std::string& stored, const std::vector<int64_t>& shape,
                       int64_t first, int64_t step) const;

 private:
  const TensorInfo* find(const std::string& stored, const std::vector<int64_t>& shape) const;

  ImportedModel& model_;
  std::string prefix_, stored_prefix_;
};

}  // namespace quern
