#include "vision/classifier.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/resources.h"
#include "runtime/layer_split.h"

namespace quern {
namespace {

int64_t checked_batch(int64_t images) {
  if (images >= 1 && images <= most_batch_images) return images;
  fail(Code::invalid_argument, "a batch of {} images is out of range: choose from 1 to {}", images,
       most_batch_images);
}

}  // namespace

Classifier::Classifier(Target target, ImageModel model, const TensorSource& source, int64_t batch_images,
                       int threads, const Reporter& reporter)
    : input_floats_(model.height * model.width * 3),
      classes_(model.classes),
      program_(load_to_fit(std::move(target), std::move(model.graph), std::array{checked_batch(batch_images)},
                           source, threads, reporter)) {}

ClassifierContext::ClassifierContext(Classifier classifier, int64_t batch_images, int threads)
    : classifier_(std::move(classifier)),
      batch_images_(checked_batch(batch_images)),
      instance_(classifier_.program(), std::array{batch_images_}, resolve_thread_count(threads)) {}

void ClassifierContext::classify(std::span<const float> inputs, std::span<float> logits) {
  const int64_t images = std::ssize(inputs) / classifier_.input_floats();
  for (int64_t first = 0; first < images; first += batch_images_) {
    instance_.run(std::array{std::min(batch_images_, images - first)},
                  std::array<const void*, 1>{&inputs[first * classifier_.input_floats()]},
                  std::array<void*, 1>{&logits[first * classifier_.classes()]});
  }
}

}  // namespace quern
