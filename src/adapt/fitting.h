// What the readers of adapters share.
#pragma once

#include "adapt/adapter.h"

namespace quern {

// One adapter's file beside the model that it is to change.
class Fitting {
 public:
  Fitting(const Path& path, const TensorSource& model);

  const std::string& file() const { return file_; }
  const std::string& architecture() const { return architecture_; }
  // Of the key ARCHITECTURE.`key`.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;

  // output.weight is there even if the model uses its embeddings for it.
  const TensorInfo* find(const std::string& name) const;
  // `stored` is the adapter's own name for it.
  const TensorInfo& matrix(const std::string& name, const std::string& stored) const;
  void require_shape(const TensorInfo& tensor, const std::vector<int64_t>& shape) const;
  [[noreturn]] void fail_to_fit(const std::string& cause) const;

 private:
  std::string file_, architecture_;
  const Metadata& metadata_;
  std::map<std::string, const TensorInfo*> tensors_;
};

// [rows, columns] to [columns, rows].
std::vector<float> transposed(std::span<const float> values, int64_t columns);
void add_change(const TensorInfo& matrix, const std::string& name, int64_t expert, LowRank change,
                float scale, Changes& changes);

void add_peft_adapter(const Path& folder, float scale, const TensorSource& model, Changes& changes);

}  // namespace quern
