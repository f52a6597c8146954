// vision_tool MODEL IMAGE.png IMAGE.rgb WIDTH HEIGHT drives quern/vision.h. It prints the logits of the image
// given in each way, and the message of each misuse, as lines of "name: result".
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <quern/vision.h>

#include <string>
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
  const quern_classifier_options options{.size = sizeof options, .batch_images = batch_images};
  attempt(label, quern_runtime_create, nullptr, &runtime);
  attempt(label, quern_source_open, model, nullptr, &source);
  attempt(label, quern_classifier_load, runtime, source, &options, &classifier);
  quern_runtime_free(runtime);
  quern_source_free(source);
  return classifier;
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
  attempt("classify", quern_classify, classifier, inputs.data(), 3, logits.data(), logits.size());
  attempt("no images", quern_classify, classifier, nullptr, 0, nullptr, 0);
  fmt::print("logits: {}\n", fmt::join(logits, " "));

  attempt("small logits", quern_classify, classifier, inputs.data(), 3, logits.data(), logits.size() - 1);
  prepare("small input", by_path, 0, floats - 1);
  prepare("no image", {sizeof(quern_image)}, 0, floats);
  by_pixels.row_bytes = width;
  prepare("short rows", by_pixels, 0, floats);
  quern_classifier_free(classifier);
  return 0;
} catch (...) {
  return 1;
}
