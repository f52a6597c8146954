#pragma once

#include <span>

#include "base/reporter.h"
#include "models/image_model.h"
#include "runtime/instance.h"

namespace quern {

inline constexpr int64_t most_batch_images = 1024;

// An image model on a device, with its scratch memory and threads. For one thread at a time.
class Classifier {
 public:
  // `batch_images` is the most that one run takes. For `threads`, 0 means default_thread_count().
  Classifier(Target target, ImageModel model, const TensorSource& source, int64_t batch_images, int threads,
             const Reporter& reporter);

  const DeviceInfo& device() const { return instance_.program().target().info(); }
  int64_t classes() const { return classes_; }

  // From [images, height, width, 3] to [images, classes], for any number of images.
  void classify(std::span<const float> inputs, std::span<float> logits);

 private:
  int64_t input_floats_;
  int64_t classes_;
  int64_t batch_images_;
  Instance instance_;
};

}  // namespace quern
