// vision_tool MODEL IMAGE.png IMAGE.rgb WIDTH HEIGHT drives quern/vision.h. It prints the logits of the image
// given in each way and on each of several threads, and the message of each misuse, as lines of "name:
// result".
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <quern/vision.h>

#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"

namespace {

template <class Function, class... Args>
void attempt(const char* name, Function function, Args... args) {
  quern_error* error = nullptr;
  if (function(args..., &error) != QUERN_OK) fmt::print("{}: {}\n", name, quern_error_message(error));
  quern_error_free(error);
}

// Outlives its runtime and its source.
quern_classifier* load(const char* label, const char* model, int64_t batch_images) {
  quern_runtime* runtime = nullptr;
  quern_source* source = nullptr;
  quern_classifier* classifier = nullptr;
  const quern_classifier_context_options context{.size = sizeof context, .batch_images = batch_images};
  const quern_classifier_options options{.size = sizeof options, .context = &context};
  attempt(label, quern_runtime_create, nullptr, &runtime);
  attempt(label, quern_source_open, model, nullptr, &source);
  attempt(label, quern_classifier_load, runtime, source, &options, &classifier);
  quern_runtime_free(runtime);
  quern_source_free(source);
  return classifier;
}

quern_classifier_context* context_for(const char* label, const quern_classifier* classifier,
                                      int64_t batch_images) {
  quern_classifier_context* context = nullptr;
  const quern_classifier_context_options options{
      .size = sizeof options, .threads = 2, .batch_images = batch_images};
  attempt(label, quern_classifier_context_create, classifier, &options, &context);
  return context;
}

// Each thread has a context, which outlives the classifier, and takes the images in a batch of its own size.
void classify_at_once(quern_classifier* classifier, const std::vector<float>& inputs, size_t logit_count) {
  constexpr int count = 3;
  std::vector logits(count, std::vector<float>(logit_count));
  std::latch ready(count + 1);
  std::latch freed(1);
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      quern_classifier_context* context = context_for("own context", classifier, 1 + index);
      ready.count_down();
      freed.wait();
      for (int round = 0; round < 20; ++round)
        attempt("at once", quern_classify, context, inputs.data(), 3, logits[index].data(), logit_count);
      quern_classifier_context_free(context);
    });
  }
  ready.arrive_and_wait();
  quern_classifier_free(classifier);
  freed.count_down();
  threads.clear();
  for (int index = 0; index < count; ++index)
    fmt::print("thread {}: {}\n", index, fmt::join(logits[index], " "));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 6) return 2;
  load("negative batch", arguments[1], -1);
  quern_classifier* classifier = load("load", arguments[1], 2);
  quern_classifier_info info{sizeof info};
  attempt("info", quern_classifier_get_info, classifier, &info);
  const size_t floats = info.height * info.width * 3;

  const auto file = quern::MappedFile::open(arguments[2]);
  const auto pixels = quern::MappedFile::open(arguments[3]);
  const int64_t width = std::stoi(arguments[4]);
  const int64_t height = std::stoi(arguments[5]);
  const quern_image by_path{.size = sizeof by_path, .path = arguments[2]};
  const quern_image by_bytes{
      .size = sizeof by_bytes, .bytes = file->data().data(), .length = file->data().size()};
  quern_image by_pixels{.size = sizeof by_pixels,
                        .pixels = pixels->data().data(),
                        .width = width,
                        .height = height,
                        .row_bytes = pixels->data().size() / height};
  std::vector<float> inputs(3 * floats);
  std::vector<float> logits(3 * info.classes);
  const auto prepare = [&](const char* name, const quern_image& image, size_t row, size_t capacity) {
    attempt(name, quern_classifier_prepare, classifier, &image, inputs.data() + row * floats, capacity);
  };
  prepare("path", by_path, 0, floats);
  prepare("bytes", by_bytes, 1, floats);
  prepare("pixels", by_pixels, 2, floats);
  context_for("large batch", classifier, 1025);
  context_for("no classifier", nullptr, 1);
  quern_classifier_context* context = context_for("context", classifier, 2);
  attempt("classify", quern_classify, context, inputs.data(), 3, logits.data(), logits.size());
  attempt("no images", quern_classify, context, nullptr, 0, nullptr, 0);
  fmt::print("logits: {}\n", fmt::join(logits, " "));

  attempt("small logits", quern_classify, context, inputs.data(), 3, logits.data(), logits.size() - 1);
  prepare("small input", by_path, 0, floats - 1);
  prepare("no image", {sizeof(quern_image)}, 0, floats);
  by_pixels.row_bytes = width;
  prepare("short rows", by_pixels, 0, floats);
  attempt("no context", quern_classify, nullptr, inputs.data(), 3, logits.data(), logits.size());
  quern_classifier_context_free(context);
  classify_at_once(classifier, inputs, logits.size());
  return 0;
} catch (...) {
  return 1;
}
