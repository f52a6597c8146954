#include "models/image_model_parts.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"

namespace quern {
namespace {

// An extent of a matrix. For one that is missing or no matrix, reading it will report that.
int64_t extent_of(const Scope& w, const char* name, size_t axis, int64_t stand_in) {
  const TensorInfo* tensor = w.file->find(w.prefix + name);
  const bool usable = tensor != nullptr && tensor->shape.size() == 2 && tensor->shape[axis] > 0;
  return usable ? tensor->shape[axis] : stand_in;
}

int64_t side_of(int64_t taps) { return std::max<int64_t>(std::llround(std::sqrt(taps)), 1); }

// Every layer of these models has a bias, once batch norms are folded in.
void require_bias(const Scope& w) {
  if (!w.has("bias")) w.file->note_problem(w.prefix + "bias is missing");
}

}  // namespace

ir::Window square_window(Value x, int64_t size, int64_t stride, Padding padding) {
  const auto axis = [&](int64_t extent) {
    const int64_t total = padding == Padding::none ? 0
                          : padding == Padding::centred
                              ? size / 2 * 2
                              : (divide_up(extent, stride) - 1) * stride + size - extent;
    const int64_t before = std::max<int64_t>(total, 0) / 2;
    return ir::WindowAxis{size, stride, before, std::max<int64_t>(total, 0) - before};
  };
  return {axis(x.type().shape[1].constant), axis(x.type().shape[2].constant)};
}

Value pointwise(Value x, const Scope& w) {
  require_bias(w);
  return linear(x, w, extent_of(w, "weight", 0, x.type().columns()));
}

Value square_conv(Value x, const Scope& w, int64_t stride, Padding padding, int64_t groups) {
  const int64_t channels = x.type().columns();
  const int64_t size = side_of(extent_of(w, "weight", 1, channels) * groups / channels);
  if (size == 1 && stride == 1 && groups == 1) return pointwise(x, w);
  require_bias(w);
  return conv(x, w, extent_of(w, "weight", 0, channels), square_window(x, size, stride, padding), groups);
}

Value square_depthwise(Value x, const Scope& w, int64_t stride, Padding padding) {
  require_bias(w);
  return depthwise_conv(x, w, square_window(x, side_of(extent_of(w, "filter", 0, 1)), stride, padding));
}

Value global_mean(Value x) {
  const ir::Shape shape = x.type().shape;
  const Value places = reshape(x, {shape[0], shape[1].constant * shape[2].constant, shape[3]});
  return reshape(mean(places, 1), {shape[0], shape[3]});
}

std::vector<int64_t> stage_depths(const ModelFile& file) { return per_stage(file, "stage_depths"); }

std::vector<int64_t> per_stage(const ModelFile& file, std::string_view key) {
  constexpr int64_t most = 256;
  const auto read = [&](std::string_view name) {
    const std::string full_name = fmt::format("{}.{}", file.architecture(), name);
    return file.source().metadata().integers(full_name).value_or(std::vector<int64_t>());
  };
  std::vector<int64_t> values = read(key);
  if (values.empty() || values.size() != read("stage_depths").size() || std::ranges::min(values) < 1 ||
      std::ranges::max(values) > most) {
    fail(Code::bad_file,
         "the setting {}.{} does not give each stage a number from 1 to {}: the model is damaged, convert or "
         "download it again",
         file.architecture(), key, most);
  }
  return values;
}

}  // namespace quern
