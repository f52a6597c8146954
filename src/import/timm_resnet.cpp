#include <array>

#include "base/error.h"
#include "import/timm_checkpoint.h"

namespace quern {
namespace {

void import_stem(TimmCheckpoint& checkpoint) {
  const bool deep = checkpoint.has("conv1.0");
  checkpoint.model().set("deep_stem", deep);
  if (!deep) return checkpoint.convolution("stem.0", "conv1", "bn1");
  checkpoint.convolution("stem.0", "conv1.0", "conv1.1");
  checkpoint.convolution("stem.1", "conv1.3", "conv1.4");
  checkpoint.convolution("stem.2", "conv1.6", "bn1");
}

}  // namespace

int64_t import_resnet(TimmCheckpoint& checkpoint) {
  checkpoint.accept_arguments({"layers", "channels", "cardinality", "base_width", "stem_width", "stem_type",
                               "avg_down", "zero_init_last", "drop_block_rate"});
  checkpoint.text_argument("act_layer", std::to_array<std::string_view>({"relu"}), "relu");
  checkpoint.refuse_unused_arguments();

  ImportedModel& model = checkpoint.model();
  const bool bottleneck = checkpoint.has("layer1.0.conv3");
  // A pool has no tensors, but it takes the first place in the shortcut's sequence.
  const int pools = checkpoint.has("layer2.0.downsample.2") ? 1 : 0;
  model.set("bottleneck", bottleneck);
  model.set("pooled_shortcuts", pools == 1);
  model.set("groups", static_cast<uint32_t>(checkpoint.extent("layer1.0.conv1", 0) /
                                            checkpoint.extent("layer1.0.conv2", 1)));
  import_stem(checkpoint);

  std::vector<int32_t> depths;
  for (int stage = 1, layer = 0; stage <= 4; ++stage) {
    depths.push_back(checkpoint.count(fmt::format("layer{}.", stage), "conv1"));
    for (int index = 0; index < depths.back(); ++index, ++layer) {
      const std::string name = fmt::format("blk.{}.", layer);
      const std::string stored = fmt::format("layer{}.{}.", stage, index);
      for (int conv = 1; conv <= (bottleneck ? 3 : 2); ++conv) {
        checkpoint.convolution(fmt::format("{}conv{}", name, conv), fmt::format("{}conv{}", stored, conv),
                               fmt::format("{}bn{}", stored, conv));
      }
      const std::string shortcut = fmt::format("{}downsample.{}", stored, pools);
      if (checkpoint.has(shortcut)) {
        checkpoint.convolution(name + "shortcut", shortcut,
                               fmt::format("{}downsample.{}", stored, pools + 1));
      }
    }
  }
  model.set("stage_depths", depths);
  return checkpoint.classifier("fc");
}

}  // namespace quern
