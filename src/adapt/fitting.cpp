#include "adapt/fitting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "formats/safetensors.h"
#include "quant/codec.h"

namespace quern {
namespace {

// A fused tensor, and the matrices whose rows follow one another in it.
constexpr auto fusions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"attn_qkv", "attn_q attn_k attn_v"},
    {"attn_qkv_gate", "attn_qkv attn_gate"},
    {"ssm_beta_alpha", "ssm_beta ssm_alpha"},
    {"ffn_gate_up_exps", "ffn_gate_exps ffn_up_exps"},
});

std::string weight_name(const std::string& layer, std::string_view kind) {
  return fmt::format("{}{}.weight", layer, kind);
}

}  // namespace

std::vector<float> SourceTensor::floats() const {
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
      model_(model) {
  for (const TensorInfo& tensor : model.tensors()) tensors_.emplace(tensor.name, &tensor);
  if (const TensorInfo* table = find("token_embd.weight");
      table != nullptr && find("output_norm.weight") != nullptr)
    tensors_.emplace("output.weight", table);
}

int64_t Fitting::count(std::string_view key, std::optional<int64_t> fallback) const {
  const std::string whole = fmt::format("{}.{}", architecture_, key);
  const int64_t value = model_.metadata().integer(whole).value_or(fallback.value_or(0));
  if (value < 1 || value > INT32_MAX) fail_to_fit(fmt::format("the model has no {}", printable(whole)));
  return value;
}

const TensorInfo* Fitting::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

std::optional<FittedMatrix> Fitting::whole(const std::string& name) const {
  const TensorInfo* tensor = find(name);
  if (tensor == nullptr || tensor->shape.empty() || tensor->shape.size() > 3 || tensor->bytes() == 0)
    return std::nullopt;
  FittedMatrix matrix = {tensor->shape};
  matrix.parts.push_back({name, 0, matrix.outputs()});
  return matrix;
}

std::optional<FittedMatrix> Fitting::joined(const std::vector<std::string>& names) const {
  std::optional<FittedMatrix> sum = whole(names[0]);
  if (!sum || sum->shape.size() == 1) return std::nullopt;
  for (const std::string& name : std::span(names).subspan(1)) {
    const std::optional<FittedMatrix> next = whole(name);
    if (!next || next->experts() != sum->experts() || next->inputs() != sum->inputs()) return std::nullopt;
    sum->shape.end()[-2] += next->outputs();
    sum->parts.push_back(next->parts[0]);
  }
  return sum;
}

std::optional<FittedMatrix> Fitting::part(const std::string& layer, std::string_view fused,
                                          size_t index) const {
  std::optional<FittedMatrix> matrix = whole(weight_name(layer, fused));
  if (!matrix) return std::nullopt;
  // Heads differ by layer, but the product that follows them shows their size.
  const auto inputs_of = [&](std::string_view kind) {
    const TensorInfo* tensor = find(weight_name(layer, kind));
    return tensor == nullptr ? 0 : tensor->columns();
  };
  const int64_t rows = matrix->outputs();
  std::vector<int64_t> sizes(2, rows / 2);
  if (fused == "attn_qkv_gate") sizes = {rows - inputs_of("ssm_out"), inputs_of("ssm_out")};
  if (fused == "attn_qkv") {
    const bool has_gates = architecture_.starts_with("qwen35");
    const int64_t queries = inputs_of("attn_output") * (has_gates ? 2 : 1);
    sizes = {queries, (rows - queries) / 2, (rows - queries) / 2};
  }
  if (std::ranges::min(sizes) < 1) return std::nullopt;
  matrix->parts[0].first = std::accumulate(sizes.data(), &sizes[index], int64_t{0});
  matrix->parts[0].count = matrix->shape.end()[-2] = sizes[index];
  return matrix;
}

FittedMatrix Fitting::matrix(const std::string& name, const std::string& stored) const {
  std::optional<FittedMatrix> found = whole(name);
  const std::string layer = name.substr(0, name.find('.', std::string_view("blk.").size()) + 1);
  for (const auto& [fused, list] : fusions) {
    if (found) break;
    std::vector<std::string> parts;
    for (const std::string_view kind : split_list(list, ' ')) parts.push_back(weight_name(layer, kind));
    if (name == weight_name(layer, fused)) found = joined(parts);
    if (const auto own = std::ranges::find(parts, name); own != parts.end())
      found = part(layer, fused, own - parts.begin());
  }
  if (!found) fail_to_fit(fmt::format("the model has no matrix for its {}", printable(stored)));
  return std::move(*found);
}

int64_t Fitting::rank_of(const TensorInfo& factor, int64_t experts) const {
  if (factor.columns() == 0) {
    fail(Code::bad_file, "{} has {} with a rank of 0: train the adapter with a rank of 1 or more", file_,
         printable(factor.name));
  }
  return std::max<int64_t>(factor.columns() / experts, 1);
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

// A file may store a matrix divided by a scale, which the model applies to the changed matrix. Gemma 4's
// scales of experts are no such thing, but its router's.
double Fitting::storage_scale(const std::string& name, int64_t expert, int64_t experts) const {
  const TensorInfo* scale = find(name.substr(0, name.rfind('.')) + ".scale");
  if (scale == nullptr || scale->format == nullptr || scale->shape != std::vector{experts} ||
      (architecture_ == "gemma4" && name.ends_with("ffn_down_exps.weight")))
    return 1;
  std::vector<float> values(experts);
  decode(*scale->format, model_.read(scale - model_.tensors().data(), 0, 1).data, values);
  return values[expert];
}

void Fitting::add_change(const FittedMatrix& matrix, int64_t expert, const LowRank& change, double scale,
                         Changes& changes) const {
  int64_t first_output = 0;
  for (const auto& [name, first, count] : matrix.parts) {
    const auto factor = static_cast<float>(scale / storage_scale(name, expert, matrix.experts()));
    if (!std::isfinite(factor)) {
      fail(Code::bad_file, "{} changes {} by a factor of {}: mend its alpha, or use a smaller scale", file_,
           printable(name), factor);
    }
    std::vector<LowRank>& stack = changes.matrices[name];
    stack.resize(matrix.experts());
    LowRank& sum = stack[expert];
    const int64_t rows = tensors_.at(name)->rows() / matrix.experts();
    sum.down.insert(sum.down.end(), change.down.begin(), change.down.end());
    sum.up.resize((sum.rank + change.rank) * rows);
    for (int64_t rank = 0; rank < change.rank; ++rank, ++sum.rank) {
      for (int64_t row = 0; row < count; ++row)
        sum.up[sum.rank * rows + first + row] =
            factor * change.up[rank * matrix.outputs() + first_output + row];
    }
    first_output += count;
  }
}

std::vector<float> transposed(std::span<const float> values, int64_t columns) {
  const int64_t rows = std::ssize(values) / columns;
  std::vector<float> result(values.size());
  for (int64_t index = 0; index < std::ssize(values); ++index)
    result[index % columns * rows + index / columns] = values[index];
  return result;
}

}  // namespace quern
