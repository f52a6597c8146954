// Image classifiers in timm's format. An absent config key has the default that timm gives it.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "import/families.h"
#include "import/timm_checkpoint.h"
#include "import/timm_labels.h"

namespace quern {
namespace {

// Of the names and settings that these importers write; models/image_model.cpp reads it.
constexpr uint32_t layout_version = 1;

struct TimmFamily {
  std::string_view architecture;
  int64_t (*import)(TimmCheckpoint& checkpoint);
  // Variants go by name, since others have the same tensors and another activation, norm or pool.
  std::string_view variants;
};

constexpr std::array timm_families = {
    TimmFamily{
        "resnet", import_resnet,
        " resnet10t resnet14t resnet18 resnet18d resnet26 resnet26d resnet26t resnet34 resnet34d resnet50"
        " resnet50c resnet50d resnet50s resnet50t resnet101 resnet101c resnet101d resnet101s resnet152"
        " resnet152c resnet152d resnet152s resnet200 resnet200d wide_resnet50_2 wide_resnet101_2"
        " resnext50_32x4d resnext50d_32x4d resnext101_32x4d resnext101_32x8d resnext101_32x16d"
        " resnext101_32x32d resnext101_64x4d "},
    TimmFamily{
        "mobilenet_v3", import_mobilenet,
        " mobilenetv3_small_050 mobilenetv3_small_075 mobilenetv3_small_100 mobilenetv3_large_075"
        " mobilenetv3_large_100 mobilenetv3_large_150d tf_mobilenetv3_small_075 tf_mobilenetv3_small_100"
        " tf_mobilenetv3_small_minimal_100 tf_mobilenetv3_large_075 tf_mobilenetv3_large_100"
        " tf_mobilenetv3_large_minimal_100 "},
    TimmFamily{
        "convnext", import_convnext,
        " convnext_atto convnext_atto_ols convnext_femto convnext_femto_ols convnext_pico convnext_pico_ols"
        " convnext_nano convnext_nano_ols convnext_tiny convnext_tiny_hnf convnext_small convnext_base"
        " convnext_large convnext_large_mlp convnext_xlarge convnext_xxlarge "},
};

const TimmFamily& family_of(const Config& config, const std::string& variant) {
  for (const TimmFamily& family : timm_families) {
    const bool listed = family.variants.find(fmt::format(" {} ", variant)) != std::string_view::npos;
    if (listed && variant.find(' ') == std::string::npos) return family;
  }
  config.refuse(
      "architecture",
      "these of timm's: resnet18 to resnet200 and their c, d, s and t forms, wide_resnet, resnext, "
      "mobilenetv3_small and _large and their tf_ forms, and convnext_atto to convnext_xxlarge with "
      "layer norms");
}

std::string one_of(const Config& config, const std::string& key,
                   std::initializer_list<std::string_view> choices) {
  std::string value = config.text(key, std::string(*choices.begin()));
  if (std::ranges::count(choices, value) == 0)
    config.refuse(key, fmt::format("{}", fmt::join(choices, ", ")));
  return value;
}

void require_number(const Config& config, const std::string& key, double only) {
  if (config.number(key).value_or(only) != only) config.refuse(key, fmt::format("only {}", only));
}

std::vector<float> per_channel(const Config& config, const std::string& key, std::vector<float> fallback) {
  const std::vector<double> given = config.numbers(key);
  if (given.empty()) return fallback;
  if (given.size() != 1 && given.size() != 3) config.fail_invalid(key, "a number for each of three channels");
  std::vector<float> values(given.begin(), given.end());
  values.resize(3, static_cast<float>(given[0]));
  return values;
}

void import_preprocessing(const Config& config, ImportedModel& model) {
  std::vector<double> size = config.numbers("input_size");
  if (size.empty()) size = {3, 224, 224};
  const auto is_extent = [](double value) {
    return value >= 1 && value <= 1 << 16 && value == std::floor(value);
  };
  if (size.size() != 3 || !std::ranges::all_of(size, is_extent)) {
    config.fail_invalid("input_size", "[channels, height, width]");
  }
  if (size[0] != 3) config.refuse("input_size", "images of three channels");
  const double crop = config.positive("crop_pct", 0.875);
  if (crop < 0.1 || crop > 10) config.fail_invalid("crop_pct", "a number from 0.1 to 10");
  model.set("image.height", static_cast<uint32_t>(size[1]));
  model.set("image.width", static_cast<uint32_t>(size[2]));
  model.set("image.resize_height", static_cast<uint32_t>(size[1] / crop));
  model.set("image.resize_width", static_cast<uint32_t>(size[2] / crop));
  model.set("image.crop_mode", one_of(config, "crop_mode", {"center", "squash", "border"}));
  model.set("image.interpolation", one_of(config, "interpolation", {"bicubic", "bilinear"}));
  model.set("image.mean", per_channel(config, "mean", {0.485F, 0.456F, 0.406F}));
  model.set("image.deviation", per_channel(config, "std", {0.229F, 0.224F, 0.225F}));
}

}  // namespace

void import_timm(const Config& config, ImportedModel& model) {
  const std::string name = config.text("architecture", std::nullopt);
  const std::string variant = name.substr(0, name.find('.'));
  const TimmFamily& family = family_of(config, variant);
  // Early configs have these keys at the top.
  const Config pretrained = config.section("pretrained_cfg").value_or(config);
  one_of(config, "global_pool", {"avg"});
  require_number(pretrained, "label_offset", 0);
  const std::optional<Config> arguments = config.section("model_args");
  if (arguments) {
    one_of(*arguments, "global_pool", {"avg"});
    require_number(*arguments, "in_chans", 3);
    require_number(*arguments, "output_stride", 32);
  }

  model.set_architecture(std::string(family.architecture));
  model.set("layout_version", layout_version);
  import_preprocessing(pretrained, model);
  TimmCheckpoint checkpoint(model, variant, arguments);
  checkpoint.accept_arguments(
      {"global_pool", "in_chans", "output_stride", "num_classes", "drop_rate", "drop_path_rate"});
  const int64_t classes = family.import(checkpoint);
  checkpoint.refuse_unused_tensors();

  std::vector<std::string> labels = read_labels(model.folder() / "config.json", classes);
  if (!labels.empty()) {
    model.set("labels", std::move(labels));
  } else if (classes == 1000 && pretrained.text("tag", name).find("in1k") != std::string::npos) {
    model.set("label_set", std::string("imagenet-1k"));
  }
}

}  // namespace quern
