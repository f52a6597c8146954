#include <array>

#include "base/error.h"
#include "import/timm_checkpoint.h"

namespace quern {
namespace {

void import_patch_stem(TimmCheckpoint& checkpoint) {
  const bool overlapping = checkpoint.has("stem.2");
  checkpoint.model().set("overlapping_stem", overlapping);
  checkpoint.convolution("stem.0", "stem.0");
  if (overlapping) {
    checkpoint.convolution("stem.1", "stem.1");
  } else {
    checkpoint.model().set("patch_size", static_cast<uint32_t>(checkpoint.extent("stem.0", 2)));
  }
  checkpoint.layer_norm("stem.norm", overlapping ? "stem.2" : "stem.1");
}

void import_block(TimmCheckpoint& checkpoint, const std::string& name, const std::string& stored) {
  checkpoint.depthwise(name + "depthwise", stored + "conv_dw");
  checkpoint.layer_norm(name + "norm", stored + "norm");
  checkpoint.convolution(name + "expand", stored + "mlp.fc1");
  checkpoint.scaled_linear(name + "project", stored + "mlp.fc2", stored + "gamma");
}

}  // namespace

int64_t import_convnext(TimmCheckpoint& checkpoint) {
  checkpoint.accept_arguments({"depths", "dims", "kernel_sizes", "patch_size", "conv_mlp", "head_hidden_size",
                               "head_norm_first", "head_init_scale", "ls_init_value"});
  checkpoint.text_argument("stem_type",
                           std::to_array<std::string_view>({"patch", "overlap", "overlap_tiered"}), "patch");
  checkpoint.text_argument("act_layer", std::to_array<std::string_view>({"gelu"}), "gelu");
  const double epsilon =
      checkpoint.positive_argument("norm_eps", checkpoint.variant() == "convnext_xxlarge" ? 1e-5 : 1e-6);
  checkpoint.refuse_unused_arguments();

  ImportedModel& model = checkpoint.model();
  model.set("layer_norm_epsilon", static_cast<float>(epsilon));
  import_patch_stem(checkpoint);
  std::vector<int32_t> depths;
  for (int stage = 0, layer = 0; stage < 4; ++stage) {
    const std::string stored = fmt::format("stages.{}.", stage);
    if (stage > 0) {
      checkpoint.layer_norm(fmt::format("blk.{}.downsample_norm", layer), stored + "downsample.0");
      checkpoint.convolution(fmt::format("blk.{}.downsample", layer), stored + "downsample.1");
    }
    depths.push_back(checkpoint.count(stored + "blocks.", "conv_dw"));
    for (int index = 0; index < depths.back(); ++index, ++layer) {
      import_block(checkpoint, fmt::format("blk.{}.", layer), fmt::format("{}blocks.{}.", stored, index));
    }
  }
  model.set("stage_depths", depths);

  const bool norm_first = checkpoint.has("norm_pre");
  model.set("norm_before_pooling", norm_first);
  checkpoint.layer_norm("output_norm", norm_first ? "norm_pre" : "head.norm");
  if (checkpoint.has("head.pre_logits.fc")) checkpoint.convolution("hidden", "head.pre_logits.fc");
  return checkpoint.classifier("head.fc");
}

}  // namespace quern
