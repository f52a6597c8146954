#include "vision/description.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quern {
namespace {

class Settings {
 public:
  Settings(const Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  int64_t length(const std::string& key) const {
    const int64_t value = metadata_.integer(prefix_ + key).value_or(0);
    require(value >= 1 && value <= longest_image_side, key);
    return value;
  }

  // The value's place among the names.
  size_t choice(const std::string& key, std::initializer_list<std::string_view> names) const {
    const auto found = std::ranges::find(names, metadata_.string(prefix_ + key).value_or(""));
    require(found != names.end(), key);
    return found - names.begin();
  }

  std::array<float, 3> per_channel(const std::string& key, float above) const {
    const std::vector<float> values = metadata_.reals(prefix_ + key).value_or(std::vector<float>());
    const auto is_valid = [&](float value) { return std::isfinite(value) && value > above; };
    require(values.size() == 3 && std::ranges::all_of(values, is_valid), key);
    return {values[0], values[1], values[2]};
  }

  std::vector<std::string> labels(int64_t classes) const {
    const std::vector<std::string>* labels = metadata_.strings(prefix_ + "labels");
    if (labels == nullptr) return {};
    require(std::ssize(*labels) == classes, "labels");
    return *labels;
  }

  bool is(const std::string& key, std::string_view value) const {
    return metadata_.string(prefix_ + key) == value;
  }

 private:
  void require(bool holds, const std::string& key) const {
    if (holds) return;
    fail(Code::bad_file,
         "the setting {}{} is missing or out of range: the model is damaged, convert or download it again",
         prefix_, key);
  }

  const Metadata& metadata_;
  std::string prefix_;
};

}  // namespace

ImageModelDescription describe_image_model(const TensorSource& source) {
  ImageModel model = build_image_model(source);
  const Settings settings(source.metadata(), model.architecture);
  const Preprocessing preprocessing = {
      .height = model.height,
      .width = model.width,
      .resize_height = settings.length("image.resize_height"),
      .resize_width = settings.length("image.resize_width"),
      .crop_mode = static_cast<CropMode>(settings.choice("image.crop_mode", {"center", "squash", "border"})),
      .interpolation =
          static_cast<Interpolation>(settings.choice("image.interpolation", {"bilinear", "bicubic"})),
      .mean = settings.per_channel("image.mean", -INFINITY),
      .deviation = settings.per_channel("image.deviation", 0)};
  std::vector<std::string> labels = settings.labels(model.classes);
  return {std::move(model), preprocessing, std::move(labels), settings.is("label_set", "imagenet-1k")};
}

}  // namespace quern
