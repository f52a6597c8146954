// What the importers of timm's families share.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/config.h"
#include "import/imported_model.h"

namespace quern {

// Adds layers to a model, and remembers which stored tensors they took. Structure is inferred from the
// tensors, so one that is left over means that the checkpoint is some other variant.
class TimmCheckpoint {
 public:
  TimmCheckpoint(ImportedModel& model, std::string variant, std::optional<Config> arguments);

  ImportedModel& model() const { return model_; }
  // timm's name for the architecture, such as "resnet50d".
  const std::string& variant() const { return variant_; }
  bool has(const std::string& layer) const { return model_.stored(layer + ".weight") != nullptr; }
  // An extent of the layer's weight. Fails if there is none.
  int64_t extent(const std::string& layer, size_t axis) const;
  // How many of PREFIX0.LAYER, PREFIX1.LAYER... there are.
  int32_t count(const std::string& prefix, const std::string& layer) const;

  // The config's model_args. Each one that is not asked for is refused in the end.
  double positive_argument(const std::string& key, double fallback);
  std::string text_argument(const std::string& key, std::span<const std::string_view> supported,
                            std::string_view fallback);
  // For those that show in the tensors, or that matter only to training.
  void accept_arguments(std::initializer_list<std::string_view> keys);

  void convolution(const std::string& name, const std::string& stored, const std::string& batch_norm = "");
  void depthwise(const std::string& name, const std::string& stored, const std::string& batch_norm = "");
  // A linear layer whose outputs are multiplied by the vector `scale`.
  void scaled_linear(const std::string& name, const std::string& stored, const std::string& scale);
  void layer_norm(const std::string& name, const std::string& stored);
  // Returns the number of classes.
  int64_t classifier(const std::string& stored);

  void refuse_unused_arguments() const;
  void refuse_unused_tensors() const;

  double batch_norm_epsilon = 1e-5;

 private:
  void take(const std::string& layer, const std::string& batch_norm);

  ImportedModel& model_;
  std::string variant_;
  std::optional<Config> arguments_;
  std::set<std::string, std::less<>> used_arguments_;
  std::set<std::string> used_tensors_;
};

// Each returns the number of classes.
int64_t import_resnet(TimmCheckpoint& checkpoint);
int64_t import_mobilenet(TimmCheckpoint& checkpoint);
int64_t import_convnext(TimmCheckpoint& checkpoint);

}  // namespace quern
