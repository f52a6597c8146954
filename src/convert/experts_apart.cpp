#include "convert/experts_apart.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

namespace quern {
namespace {

class ExpertsApart final : public TensorSource {
 public:
  explicit ExpertsApart(std::shared_ptr<const TensorSource> source) : source_(std::move(source)) {
    constexpr std::string_view fused = "ffn_gate_up_exps.weight";
    std::unordered_set<std::string_view> names;
    for (const TensorInfo& tensor : source_->tensors()) names.insert(tensor.name);
    for (size_t index = 0; index < source_->tensors().size(); ++index) {
      TensorInfo tensor = source_->tensors()[index];
      const std::string layer = tensor.name.substr(0, tensor.name.size() - fused.size());
      const auto has = [&](const char* name) { return names.contains(layer + name); };
      if (!tensor.name.ends_with(fused) || tensor.shape.size() != 3 || tensor.shape[1] % 2 != 0 ||
          has("ffn_gate_up_exps.scale") || has("ffn_gate_up_exps.bias")) {
        tensors_.push_back(std::move(tensor));
        origins_.push_back({index});
        continue;
      }
      tensor.shape[1] /= 2;
      for (const int64_t half : {0, 1}) {
        tensor.name = layer + (half == 0 ? "ffn_gate_exps.weight" : "ffn_up_exps.weight");
        tensors_.push_back(tensor);
        origins_.push_back({index, half});
      }
    }
  }

  const Metadata& metadata() const override { return source_->metadata(); }
  std::span<const TensorInfo> tensors() const override { return tensors_; }

  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    const auto& [stored, half] = origins_[index];
    if (!half) return source_->read(stored, first_row, row_count);
    const int64_t rows = tensors_[index].shape[1];
    std::vector<uint8_t> bytes;
    for (int64_t row = first_row, run = 0; row < first_row + row_count; row += run) {
      run = std::min(rows - row % rows, first_row + row_count - row);
      const Bytes part = source_->read(stored, row + (row / rows + *half) * rows, run);
      bytes.insert(bytes.end(), part.data.begin(), part.data.end());
    }
    return Bytes::owning(std::move(bytes));
  }

 private:
  struct Origin {
    size_t stored;
    std::optional<int64_t> half;  // of each expert's rows
  };

  std::shared_ptr<const TensorSource> source_;
  std::vector<TensorInfo> tensors_;
  std::vector<Origin> origins_;
};

}  // namespace

std::shared_ptr<const TensorSource> with_experts_apart(std::shared_ptr<const TensorSource> source) {
  return std::make_shared<ExpertsApart>(std::move(source));
}

}  // namespace quern
