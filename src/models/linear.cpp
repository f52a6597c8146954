#include "models/linear.h"

#include "base/error.h"
#include "ir/weight_view.h"

namespace quern {

ir::Weight viewed(const ir::Weight& weight, const ir::Op& op) {
  std::optional<ir::Weight> view = ir::folded(op, weight);
  if (!view) fail(Code::internal, "{} is no view of a weight", name_of(op));
  return std::move(*view);
}

Linear::Linear(const Scope& w, int64_t outputs, int64_t inputs, int64_t experts)
    : file_(w.file), experts_(experts) {
  const auto stored = [&](const char* name, std::vector<int64_t> shape) {
    if (experts > 0) shape.insert(shape.begin(), experts);
    return file_->stored(w.prefix + name, shape);
  };
  weight_ = stored("weight", {outputs, inputs});
  if (w.has("bias")) bias_ = stored("bias", {outputs});
  if (w.has("scale")) scale_ = file_->stored(w.prefix + "scale", {std::max<int64_t>(experts, 1)});
  file_->pass_over(w.prefix + "input_scale");  // for kernels that round their input to four bits
  if (const TensorInfo* up = file_->find(w.prefix + "weight.lora_b")) {
    down_ = stored("weight.lora_a", {up->columns(), inputs});
    up_ = stored("weight.lora_b", {outputs, up->columns()});
  }
}

Linear Linear::rearranged(const std::vector<int64_t>& extents, const ir::Op& op, int64_t count) const {
  const auto change = [&](ir::Weight& weight, bool has_columns) {
    ir::Shape split(extents.begin(), extents.end());
    split.insert(split.begin(), std::max<int64_t>(experts_, 1));
    split.push_back(has_columns ? weight.shape.back() : 1);
    ir::Shape joined = weight.shape;
    joined[experts_ > 0 ? 1 : 0] = count;
    weight = viewed(viewed(viewed(weight, ir::Reshape{split}), op), ir::Reshape{joined});
  };
  Linear changed = *this;
  change(changed.weight_, true);
  if (changed.bias_) change(*changed.bias_, false);
  if (changed.up_) change(*changed.up_, true);
  return changed;
}

Linear Linear::part(int64_t first, int64_t count) const {
  return rearranged({outputs()}, ir::Slice{1, first, count}, count);
}

Linear Linear::half_of_each(int64_t size, int64_t which) const {
  return rearranged({outputs() / (2 * size), 2 * size}, ir::Slice{2, which * size, size}, outputs() / 2);
}

Linear Linear::paired(int64_t heads, int64_t size) const {
  return rearranged({heads, outputs() / heads / size, 2, size / 2}, ir::Transpose{{0, 1, 2, 4, 3, 5}},
                    outputs());
}

ir::Value Linear::product(ir::Value x, std::optional<ir::Value> picks) const {
  const auto times = [&](ir::Value input, const ir::Weight& weight) {
    const ir::Value matrix = file_->builder().add(weight);
    return picks ? apply(ir::ExpertMatmul{}, input, matrix, *picks) : matmul(input, matrix);
  };
  const auto own = [&](const ir::Weight& weight) {
    return picks ? gather(file_->as_floats(weight), *picks) : file_->as_floats(weight);
  };
  const auto adapted = [&](ir::Value y) { return down_ && up_ ? times(times(x, *down_), *up_) + y : y; };
  ir::Value y = times(x, weight_);
  // The scale applies to the adapter's share too, as it does once that is merged.
  if (scale_) y = adapted(y) * own(picks ? viewed(*scale_, ir::Reshape{{experts_, 1}}) : *scale_);
  if (bias_) y = y + own(*bias_);
  return scale_ ? y : adapted(y);
}

}  // namespace quern
