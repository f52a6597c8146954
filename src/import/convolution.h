// PyTorch's convolutions in the layout that the graph's ops take, with the batch norm after one folded into
// it.
#pragma once

#include <optional>
#include <string>

#include "import/imported_model.h"

namespace quern {

struct BatchNorm {
  std::string stored_prefix;  // of its weight, bias, running_mean and running_var
  double epsilon = 1e-5;
};

// From STORED.weight, [outputs, channels / groups, taps...], and any STORED.bias: NAME.weight,
// [outputs, taps x channels / groups], and NAME.bias. A linear layer counts as having one tap.
void add_convolution(ImportedModel& model, const std::string& name, const std::string& stored,
                     const std::optional<BatchNorm>& norm = {});
// The same for a depthwise one, which becomes NAME.filter, [taps, channels], and NAME.bias.
void add_depthwise(ImportedModel& model, const std::string& name, const std::string& stored,
                   const std::optional<BatchNorm>& norm = {});

}  // namespace quern
