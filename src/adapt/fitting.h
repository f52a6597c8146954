// What the readers of adapters share.
#pragma once

#include "adapt/adapter.h"

namespace quern {

// A matrix, or a stack of them, as an adapter knows it. The model's file may keep it as some rows of a fused
// tensor, or as several tensors.
struct FittedMatrix {
  struct Rows {
    std::string tensor;
    int64_t first, count;  // of each expert
  };

  std::vector<int64_t> shape;
  std::vector<Rows> parts;  // its outputs, in order

  int64_t experts() const { return shape.size() == 3 ? shape[0] : 1; }
  int64_t outputs() const { return shape.size() == 1 ? 1 : shape.end()[-2]; }
  int64_t inputs() const { return shape.back(); }
};

// One adapter's file beside the model that it is to change.
class Fitting {
 public:
  Fitting(const Path& path, const TensorSource& model);

  const std::string& file() const { return file_; }
  const std::string& architecture() const { return architecture_; }
  // Of the key ARCHITECTURE.`key`.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;

  // `stored` is the adapter's own name for it. output.weight is there even if the model uses its embeddings
  // for it.
  FittedMatrix matrix(const std::string& name, const std::string& stored) const;
  // From the second factor, whose columns are the ranks of so many experts.
  int64_t rank_of(const TensorInfo& factor, int64_t experts = 1) const;
  void require_shape(const TensorInfo& tensor, const std::vector<int64_t>& shape) const;
  [[noreturn]] void fail_to_fit(const std::string& cause) const;

  void add_change(const FittedMatrix& matrix, int64_t expert, const LowRank& change, double scale,
                  Changes& changes) const;

 private:
  const TensorInfo* find(const std::string& name) const;
  std::optional<FittedMatrix> whole(const std::string& name) const;
  std::optional<FittedMatrix> joined(const std::vector<std::string>& names) const;
  std::optional<FittedMatrix> part(const std::string& layer, std::string_view fused, size_t index) const;
  double storage_scale(const std::string& name, int64_t expert, int64_t experts) const;

  std::string file_, architecture_;
  const TensorSource& model_;
  std::map<std::string, const TensorInfo*> tensors_;
};

// [rows, columns] to [columns, rows].
std::vector<float> transposed(std::span<const float> values, int64_t columns);

void add_peft_adapter(const Path& folder, float scale, const TensorSource& model, Changes& changes);

}  // namespace quern
