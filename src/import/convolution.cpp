#include "import/convolution.h"

#include <cmath>

#include "base/error.h"

namespace quern {
namespace {

std::vector<float> one_per_output(const ImportedModel& model, const std::string& stored, int64_t outputs) {
  const TensorInfo* tensor = model.stored(stored);
  if (tensor == nullptr || tensor->shape != std::vector{outputs}) {
    fail(Code::bad_file,
         "{} is missing or does not have {} values: check that config.json belongs to these weights", stored,
         outputs);
  }
  return model.stored_floats(stored, 0, 1);
}

// Adds the bias, and returns what each output's weights are multiplied by.
std::vector<float> fold(ImportedModel& model, const std::string& name, const std::string& stored,
                        const std::optional<BatchNorm>& norm, int64_t outputs) {
  std::vector<float> scales(outputs, 1);
  if (!norm) {
    model.add(name + ".bias", stored + ".bias");
    return scales;
  }
  const bool biased = model.stored(stored + ".bias") != nullptr;
  std::vector<float> bias =
      biased ? one_per_output(model, stored + ".bias", outputs) : std::vector<float>(outputs);
  const auto part = [&](const char* suffix) {
    return one_per_output(model, norm->stored_prefix + suffix, outputs);
  };
  const std::vector<float> gain = part(".weight");
  const std::vector<float> shift = part(".bias");
  const std::vector<float> mean = part(".running_mean");
  const std::vector<float> variance = part(".running_var");
  for (int64_t output = 0; output < outputs; ++output) {
    const double scale = gain[output] / std::sqrt(variance[output] + norm->epsilon);
    scales[output] = static_cast<float>(scale);
    bias[output] = static_cast<float>((bias[output] - mean[output]) * scale + shift[output]);
  }
  model.add_computed(name + ".bias", bias);
  return scales;
}

// Null if the checkpoint lacks it, which the loader will report with all else that is missing.
const TensorInfo* filters_of(const ImportedModel& model, const std::string& stored) {
  const TensorInfo* tensor = model.stored(stored + ".weight");
  if (tensor != nullptr && (tensor->shape.size() < 2 || tensor->bytes() == 0)) {
    fail(Code::bad_file, "{} holds no filters of floats: check that config.json belongs to these weights",
         tensor->name);
  }
  return tensor;
}

}  // namespace

void add_convolution(ImportedModel& model, const std::string& name, const std::string& stored,
                     const std::optional<BatchNorm>& norm) {
  const TensorInfo* tensor = filters_of(model, stored);
  if (tensor == nullptr) return;
  const int64_t outputs = tensor->shape[0];
  const int64_t channels = tensor->shape[1];
  const int64_t stored_rows = tensor->rows() / outputs;
  const int64_t columns = stored_rows * tensor->columns();
  const auto make = [=, &model, scales = fold(model, name, stored, norm, outputs)](int64_t first,
                                                                                   int64_t count) {
    const std::vector<float> from =
        model.stored_floats(stored + ".weight", first * stored_rows, count * stored_rows);
    std::vector<float> to(from.size());
    for (int64_t row = 0, taps = columns / channels; row < count; ++row) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          to[row * columns + tap * channels + channel] =
              from[row * columns + channel * taps + tap] * scales[first + row];
        }
      }
    }
    return to;
  };
  model.add_derived(name + ".weight", {outputs, columns}, make);
}

void add_depthwise(ImportedModel& model, const std::string& name, const std::string& stored,
                   const std::optional<BatchNorm>& norm) {
  const TensorInfo* tensor = filters_of(model, stored);
  if (tensor == nullptr) return;
  const int64_t channels = tensor->shape[0];
  const int64_t taps = tensor->rows() * tensor->columns() / channels;
  const auto make = [=, &model, scales = fold(model, name, stored, norm, channels)](int64_t first,
                                                                                    int64_t count) {
    const std::vector<float> from = model.stored_floats(stored + ".weight", 0, tensor->rows());
    std::vector<float> to;
    for (int64_t tap = first; tap < first + count; ++tap) {
      for (int64_t channel = 0; channel < channels; ++channel)
        to.push_back(from[channel * taps + tap] * scales[channel]);
    }
    return to;
  };
  model.add_derived(name + ".filter", {taps, channels}, make);
}

}  // namespace quern
