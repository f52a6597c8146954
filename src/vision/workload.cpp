#include "vision/workload.h"

#include <fmt/core.h>

#include <random>

#include "vision/description.h"

namespace quern {
namespace {

RunData run_of(int64_t images, const Preprocessing& preprocessing) {
  std::minstd_rand random(images);
  std::uniform_real_distribution<float> normalised(-2, 2);
  Array input = {.floats = std::vector<float>(images * preprocessing.floats())};
  for (float& value : input.floats) value = normalised(random);
  return {
      images == 1 ? "one image" : fmt::format("a batch of {} images", images), {images}, {std::move(input)}};
}

}  // namespace

Workload image_workload(const TensorSource& source) {
  ImageModelDescription described = describe_image_model(source);
  return {std::move(described.model.graph),
          {1},
          {run_of(1, described.preprocessing), run_of(2, described.preprocessing)}};
}

}  // namespace quern
