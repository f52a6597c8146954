#include "import/timm_checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "import/convolution.h"

namespace quern {
namespace {

std::optional<BatchNorm> norm_of(const std::string& prefix, double epsilon) {
  return prefix.empty() ? std::nullopt : std::optional(BatchNorm{prefix, epsilon});
}

}  // namespace

TimmCheckpoint::TimmCheckpoint(ImportedModel& model, std::string variant, std::optional<Config> arguments)
    : model_(model), variant_(std::move(variant)), arguments_(std::move(arguments)) {}

int64_t TimmCheckpoint::extent(const std::string& layer, size_t axis) const {
  const TensorInfo* tensor = model_.stored(layer + ".weight");
  if (tensor == nullptr || axis >= tensor->shape.size() || tensor->bytes() == 0) {
    fail(Code::bad_file,
         "{}.weight is missing or misshapen for a {}: check that config.json belongs to these weights", layer,
         variant_);
  }
  return tensor->shape[axis];
}

int32_t TimmCheckpoint::count(const std::string& prefix, const std::string& layer) const {
  extent(fmt::format("{}0.{}", prefix, layer), 0);
  int32_t found = 1;
  while (has(fmt::format("{}{}.{}", prefix, found, layer))) ++found;
  return found;
}

double TimmCheckpoint::positive_argument(const std::string& key, double fallback) {
  used_arguments_.insert(key);
  return arguments_ ? arguments_->positive(key, fallback) : fallback;
}

std::string TimmCheckpoint::text_argument(const std::string& key, std::span<const std::string_view> supported,
                                          std::string_view fallback) {
  used_arguments_.insert(key);
  if (!arguments_) return std::string(fallback);
  std::string value = arguments_->text(key, std::string(fallback));
  if (std::ranges::count(supported, value) == 0) {
    arguments_->refuse(key, fmt::format("\"{}\"", fmt::join(supported, "\", \"")));
  }
  return value;
}

void TimmCheckpoint::accept_arguments(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) used_arguments_.emplace(key);
}

void TimmCheckpoint::take(const std::string& layer, const std::string& batch_norm) {
  const auto note = [&](const std::string& name) {
    if (const TensorInfo* tensor = model_.stored(name)) used_tensors_.insert(tensor->name);
  };
  for (const char* part : {".weight", ".bias"}) note(layer + part);
  if (batch_norm.empty()) return;
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var", ".num_batches_tracked"}) {
    note(batch_norm + part);
  }
}

void TimmCheckpoint::convolution(const std::string& name, const std::string& stored,
                                 const std::string& batch_norm) {
  take(stored, batch_norm);
  add_convolution(model_, name, stored, norm_of(batch_norm, batch_norm_epsilon));
}

void TimmCheckpoint::depthwise(const std::string& name, const std::string& stored,
                               const std::string& batch_norm) {
  if (extent(stored, 1) != 1 || extent(stored, 2) != extent(stored, 3) || extent(stored, 2) % 2 == 0) {
    fail(Code::unsupported,
         "{} is no depthwise filter of an odd, square size: quern cannot run this variant of {}", stored,
         variant_);
  }
  take(stored, batch_norm);
  add_depthwise(model_, name, stored, norm_of(batch_norm, batch_norm_epsilon));
}

void TimmCheckpoint::scaled_linear(const std::string& name, const std::string& stored,
                                   const std::string& scale) {
  const int64_t outputs = extent(stored, 0);
  const int64_t inputs = extent(stored, 1);
  const TensorInfo& weight = *model_.stored(stored + ".weight");
  const auto is_vector = [&](const TensorInfo* tensor) {
    return tensor != nullptr && tensor->shape == std::vector{outputs};
  };
  if (weight.rows() * weight.columns() != outputs * inputs || !is_vector(model_.stored(scale)) ||
      !is_vector(model_.stored(stored + ".bias"))) {
    fail(Code::bad_file,
         "{} and {} are incomplete or do not match: check that config.json belongs to these weights", stored,
         scale);
  }
  take(stored, "");
  used_tensors_.insert(model_.stored(scale)->name);

  const std::vector<float> scales = model_.stored_floats(scale, 0, 1);
  std::vector<float> bias = model_.stored_floats(stored + ".bias", 0, 1);
  std::ranges::transform(bias, scales, bias.begin(), std::multiplies());
  model_.add_computed(name + ".bias", bias);
  const int64_t stored_rows = weight.rows() / outputs;
  model_.add_derived(name + ".weight", {outputs, inputs}, [=, &model = model_](int64_t first, int64_t count) {
    std::vector<float> rows =
        model.stored_floats(stored + ".weight", first * stored_rows, count * stored_rows);
    for (int64_t row = 0; row < count; ++row) {
      for (float& value : std::span(rows).subspan(row * inputs, inputs)) value *= scales[first + row];
    }
    return rows;
  });
}

void TimmCheckpoint::layer_norm(const std::string& name, const std::string& stored) {
  take(stored, "");
  for (const char* part : {".weight", ".bias"}) model_.add(name + part, stored + part);
}

int64_t TimmCheckpoint::classifier(const std::string& stored) {
  if (!has(stored)) {
    fail(Code::unsupported,
         "this {} has no classifier ({}.weight), so it only extracts features: use a fine-tuned checkpoint",
         variant_, stored);
  }
  convolution("output", stored);
  return extent(stored, 0);
}

void TimmCheckpoint::refuse_unused_arguments() const {
  if (!arguments_) return;
  for (const std::string& key : arguments_->keys()) {
    if (arguments_->is_set(key) && !used_arguments_.contains(key)) {
      arguments_->refuse(key, fmt::format("{} only without that argument", variant_));
    }
  }
}

void TimmCheckpoint::refuse_unused_tensors() const {
  std::vector<std::string> unused;
  for (const TensorInfo& tensor : model_.stored_tensors()) {
    const bool empty = tensor.rows() == 0 || tensor.columns() == 0;
    if (!empty && !used_tensors_.contains(tensor.name)) unused.push_back(tensor.name);
  }
  if (unused.empty()) return;
  fail(Code::unsupported,
       "the weights hold {}{}, which a {} does not have: quern cannot run this variant; check that "
       "config.json belongs to them",
       printable(unused[0]), unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : "",
       variant_);
}

}  // namespace quern
