#include "models/image_model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "models/image_model_parts.h"

namespace quern {
namespace {

constexpr int64_t layout_version = 1;
constexpr int64_t longest_side = 4096;

struct ImageArchitecture {
  std::string_view name;
  Value (*build)(const Scope& w, Value images);
};

constexpr std::array image_architectures = {
    ImageArchitecture{"resnet", resnet},
    ImageArchitecture{"mobilenet_v3", mobilenet_v3},
    ImageArchitecture{"convnext", convnext},
};

const ImageArchitecture* find_architecture(std::string_view name) {
  const auto found = std::ranges::find(image_architectures, name, &ImageArchitecture::name);
  return found == image_architectures.end() ? nullptr : &*found;
}

void check_version(const ModelFile& file) {
  const int64_t version = file.count("layout_version", 0);
  if (version == layout_version) return;
  fail(Code::unsupported,
       "this {} has {}, and quern reads version {}: convert the model's folder again with `quern convert`",
       file.architecture(), version == 0 ? "no layout version" : fmt::format("layout version {}", version),
       layout_version);
}

}  // namespace

bool is_image_architecture(std::string_view architecture) {
  return find_architecture(architecture) != nullptr;
}

ImageModel build_image_model(const TensorSource& source) {
  ir::Builder builder(printable(source.metadata().string("general.architecture").value_or("")));
  ModelFile file(source, builder);
  const ImageArchitecture* architecture = find_architecture(file.architecture());
  if (architecture == nullptr)
    fail(Code::unsupported, "{} is no image model", printable(file.architecture()));
  check_version(file);
  const int64_t height = file.count("image.height");
  const int64_t width = file.count("image.width");
  if (std::max(height, width) > longest_side) {
    fail(Code::unsupported,
         "the model takes images of {} x {}, and the limit is {} a side: lower its input_size", width, height,
         longest_side);
  }
  const Value images =
      builder.add(ir::Input{"images", ir::Kind::floats, {builder.symbol("images"), height, width, 3}});
  Value logits;
  file.build([&] { logits = architecture->build(Scope{&file}, images); });
  return {file.architecture(), height, width, logits.type().columns(), builder.finish({logits})};
}

}  // namespace quern
