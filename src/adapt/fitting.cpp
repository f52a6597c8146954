#include "adapt/fitting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/printable.h"
#include "formats/safetensors.h"
#include "quant/codec.h"

namespace quern {

std::vector<float> StoredTensor::floats() const {
  if (info().format == nullptr || info().format == &undecoded_bytes) {
    fail(Code::unsupported, "the adapter's tensor {} is of type {}: save it as F32, F16 or BF16",
         printable(info().name), info().type_name);
  }
  std::vector<float> values(info().rows() * info().columns());
  decode(*info().format, source->read(index, 0, info().rows()).data, values);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(Code::bad_file,
         "the adapter's tensor {} holds NaN or infinity: use an earlier checkpoint of its training",
         printable(info().name));
  }
  return values;
}

Fitting::Fitting(const Path& path, const TensorSource& model)
    : file_(to_utf8(path)),
      architecture_(model.metadata().string("general.architecture").value_or("")),
      metadata_(model.metadata()) {
  for (const TensorInfo& tensor : model.tensors()) tensors_.emplace(tensor.name, &tensor);
  if (const TensorInfo* table = find("token_embd.weight");
      table != nullptr && find("output_norm.weight") != nullptr)
    tensors_.emplace("output.weight", table);
}

int64_t Fitting::count(std::string_view key, std::optional<int64_t> fallback) const {
  const std::string whole = fmt::format("{}.{}", architecture_, key);
  const int64_t value = metadata_.integer(whole).value_or(fallback.value_or(0));
  if (value < 1 || value > INT32_MAX) fail_to_fit(fmt::format("the model has no {}", printable(whole)));
  return value;
}

const TensorInfo* Fitting::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

const TensorInfo& Fitting::matrix(const std::string& name, const std::string& stored) const {
  const TensorInfo* tensor = find(name);
  if (tensor == nullptr || tensor->format == nullptr || tensor->shape.empty() || tensor->shape.size() > 3 ||
      tensor->bytes() == 0)
    fail_to_fit(fmt::format("the model has no matrix for its {}", printable(stored)));
  return *tensor;
}

void Fitting::require_shape(const TensorInfo& tensor, const std::vector<int64_t>& shape) const {
  if (tensor.shape == shape && tensor.rows() * tensor.columns() > 0) return;
  fail_to_fit(fmt::format("its {} is [{}], where the model needs [{}]", printable(tensor.name),
                          fmt::join(tensor.shape, ", "), fmt::join(shape, ", ")));
}

void Fitting::fail_to_fit(const std::string& cause) const {
  fail(Code::bad_file, "{} does not fit this model: {}; use it with the model that it was made for", file_,
       cause);
}

std::vector<float> transposed(std::span<const float> values, int64_t columns) {
  const int64_t rows = std::ssize(values) / columns;
  std::vector<float> result(values.size());
  for (int64_t index = 0; index < std::ssize(values); ++index)
    result[index % columns * rows + index / columns] = values[index];
  return result;
}

void add_change(const TensorInfo& matrix, const std::string& name, int64_t expert, LowRank change,
                float scale, Changes& changes) {
  std::vector<LowRank>& stack = changes.matrices[name];
  stack.resize(matrix.shape.size() == 3 ? matrix.shape[0] : 1);
  LowRank& sum = stack[expert];
  for (float& value : change.up) value *= scale;
  sum.rank += change.rank;
  sum.down.insert(sum.down.end(), change.down.begin(), change.down.end());
  sum.up.insert(sum.up.end(), change.up.begin(), change.up.end());
}

}  // namespace quern
