#pragma once

#include <memory>
#include <span>

#include "base/reporter.h"
#include "models/image_model.h"
#include "runtime/instance.h"

namespace quern {

inline constexpr int64_t most_batch_images = 1024;

// An image model's weights on a device. Immutable, and copies share the weights.
class Classifier {
 public:
  // GPUs keep room for one context of `batch_images`. Here and below, 0 threads means default_thread_count().
  Classifier(Target target, ImageModel model, const TensorSource& source, int64_t batch_images, int threads,
             const Reporter& reporter);

  const std::shared_ptr<const Program>& program() const { return program_; }
  const DeviceInfo& device() const { return program_->target().info(); }
  int64_t input_floats() const { return input_floats_; }
  int64_t classes() const { return classes_; }

 private:
  int64_t input_floats_;
  int64_t classes_;
  std::shared_ptr<const Program> program_;
};

// The scratch memory and threads to run a classifier, which it may outlive. For one thread at a time.
class ClassifierContext {
 public:
  // `batch_images` is the most that one run takes.
  ClassifierContext(Classifier classifier, int64_t batch_images, int threads);

  const Classifier& classifier() const { return classifier_; }

  // From [images, height, width, 3] to [images, classes], for any number of images.
  void classify(std::span<const float> inputs, std::span<float> logits);

 private:
  Classifier classifier_;
  int64_t batch_images_;
  Instance instance_;
};

}  // namespace quern
