#include <array>

#include "base/error.h"
#include "import/timm_checkpoint.h"

namespace quern {
namespace {

void import_block(TimmCheckpoint& checkpoint, const std::string& name, const std::string& stored,
                  bool expands) {
  if (expands) checkpoint.convolution(name + "expand", stored + "conv_pw", stored + "bn1");
  checkpoint.depthwise(name + "depthwise", stored + "conv_dw", stored + (expands ? "bn2" : "bn1"));
  if (checkpoint.has(stored + "se.conv_reduce")) {
    checkpoint.convolution(name + "squeeze", stored + "se.conv_reduce");
    checkpoint.convolution(name + "excite", stored + "se.conv_expand");
  }
  checkpoint.convolution(name + "project", stored + (expands ? "conv_pwl" : "conv_pw"),
                         stored + (expands ? "bn3" : "bn2"));
}

}  // namespace

int64_t import_mobilenet(TimmCheckpoint& checkpoint) {
  const auto is = [&](const char* word) { return checkpoint.variant().find(word) != std::string::npos; };
  const bool from_tensorflow = checkpoint.variant().starts_with("tf_");
  checkpoint.accept_arguments({"depth_multiplier", "bn_momentum"});
  checkpoint.batch_norm_epsilon = checkpoint.positive_argument("bn_eps", from_tensorflow ? 1e-3 : 1e-5);
  const std::string padding = checkpoint.text_argument(
      "pad_type", std::to_array<std::string_view>({"", "same"}), from_tensorflow ? "same" : "");
  checkpoint.refuse_unused_arguments();

  ImportedModel& model = checkpoint.model();
  const auto strides =
      is("small") ? std::vector<int32_t>{2, 2, 2, 1, 2} : std::vector<int32_t>{1, 2, 2, 2, 1, 2};
  model.set("stage_strides", strides);
  model.set("relu_stage_count", is("small") ? 2U : 3U);
  model.set("hard_swish", !is("minimal"));
  model.set("same_padding", padding == "same");

  checkpoint.convolution("stem", "conv_stem", "bn1");
  std::vector<int32_t> depths;
  for (int stage = 0, layer = 0; stage < std::ssize(strides); ++stage) {
    depths.push_back(checkpoint.count(fmt::format("blocks.{}.", stage), "conv_dw"));
    for (int index = 0; index < depths.back(); ++index, ++layer) {
      import_block(checkpoint, fmt::format("blk.{}.", layer), fmt::format("blocks.{}.{}.", stage, index),
                   stage > 0);
    }
  }
  model.set("stage_depths", depths);
  const std::string last = fmt::format("blocks.{}.", strides.size());
  const int32_t feature_layers = checkpoint.count(last, "conv");
  model.set("feature_layer_count", feature_layers);
  for (int index = 0; index < feature_layers; ++index) {
    checkpoint.convolution(fmt::format("features.{}", index), fmt::format("{}{}.conv", last, index),
                           fmt::format("{}{}.bn1", last, index));
  }
  checkpoint.convolution("hidden", "conv_head");
  return checkpoint.classifier("classifier");
}

}  // namespace quern
