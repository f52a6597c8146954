#include <quern/vision.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"
#include "api/task.h"
#include "hub/cache.h"
#include "hub/hub.h"
#include "image/decode.h"
#include "import/timm_labels.h"
#include "vision/classifier.h"
#include "vision/description.h"

using namespace quern;
using namespace quern::api;

struct quern_classifier {
  std::string architecture;
  Preprocessing preprocessing;
  Classifier classifier;
  std::vector<std::string> labels;
  std::vector<const char*> label_pointers;
};

struct quern_classifier_context {
  ClassifierContext context;
};

namespace {

// NOLINTNEXTLINE(bugprone-sizeof-expression): the pointer's size is meant
QUERN_ENDS_WITH(quern_classifier_options, context);
QUERN_ENDS_WITH(quern_classifier_info, labels);
QUERN_ENDS_WITH(quern_image, row_bytes);
QUERN_ENDS_WITH(quern_classifier_context_options, batch_images);

// timm's configs do not name ImageNet's classes. This model's does, in the same order.
constexpr const char* imagenet_label_repository = "microsoft/resnet-50";

// The names never change, so any cached copy will do.
Path imagenet_label_file(const Reporter& reporter) {
  HubSettings settings = HubSettings::from_environment();
  const RepositoryCache cache(settings.cache, imagenet_label_repository);
  if (const auto commit = cache.main_commit(); commit && cache.files(*commit).contains("config.json")) {
    return cache.entry(*commit, "config.json");
  }
  reporter.warn(fmt::format("the model does not name its classes, so ImageNet's names are fetched from {}",
                            imagenet_label_repository));
  settings.attempts = 1;  // they are not worth a wait
  settings.stall_timeout = std::chrono::seconds(10);
  return fetch_model({imagenet_label_repository}, settings, reporter, {.weights = false}).path /
         "config.json";
}

std::vector<std::string> fetch_imagenet_labels(int64_t classes, const Reporter& reporter) {
  try {
    return read_labels(imagenet_label_file(reporter), classes);
  } catch (const Error& failure) {
    if (failure.code() == Code::cancelled) throw;
    reporter.warn(fmt::format("the classes go by number: {}", failure.what()));
    return {};
  }
}

Image image_of(const quern_image& given) {
  if ((given.path != nullptr) + (given.bytes != nullptr) + (given.pixels != nullptr) != 1) {
    fail(Code::invalid_argument, "an image needs one of `path`, `bytes` and `pixels`: set just one");
  }
  const std::string name = given.name != nullptr   ? given.name
                           : given.path != nullptr ? given.path
                                                   : "the image";
  if (given.path != nullptr) return decode_image(MappedFile::open(path_from_utf8(given.path))->text(), name);
  if (given.bytes != nullptr)
    return decode_image({static_cast<const char*>(given.bytes), given.length}, name);
  if (given.width < 1 || given.height < 1) {
    fail(Code::invalid_argument, "{} is {} x {}: set its `width` and `height`", name, given.width,
         given.height);
  }
  check_image_size(given.width, given.height, name);
  const int64_t row_bytes = given.row_bytes == 0 ? given.width * 3 : static_cast<int64_t>(given.row_bytes);
  if (row_bytes < given.width * 3) {
    fail(Code::invalid_argument,
         "`row_bytes` is {}, and a row of {} pixels has {}: give three bytes for each", given.row_bytes,
         given.width, given.width * 3);
  }
  return {given.pixels, given.width, given.height, 3, row_bytes};
}

std::span<float> output_of(float* floats, size_t capacity, size_t rows, size_t columns, const char* name) {
  if (capacity / columns < rows) {
    fail(Code::invalid_argument, "`{}` holds {} floats, and {} x {} are needed: give a larger array", name,
         capacity, rows, columns);
  }
  return required_array(floats, rows * columns, name);
}

int64_t batch_images_of(const quern_classifier_context_options& options) {
  return options.batch_images == 0 ? 1 : options.batch_images;
}

}  // namespace

quern_status quern_classifier_load(const quern_runtime* runtime, const quern_source* source,
                                   const quern_classifier_options* options, quern_classifier** classifier,
                                   quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(classifier, "classifier");
    const auto given = read_struct(options, "options");
    const int64_t batch_images = batch_images_of(read_struct(given.context, "options.context"));
    const Reporter reporter = reporter_from(given.reporter);
    check_flags(given.flags, QUERN_CLASSIFIER_FETCH_LABELS);
    const TensorSource& tensors = *required(source, "source")->tensors();
    require_task(tensors, Task::image);
    Target target =
        required(runtime, "runtime")
            ->registry.open(or_empty(given.device), gpu_options(given.gpu_layers, given.gpu_memory));
    auto [model, preprocessing, labels, has_imagenet_classes] = describe_image_model(tensors);
    if (labels.empty() && has_imagenet_classes && source->is_folder &&
        (given.flags & QUERN_CLASSIFIER_FETCH_LABELS) != 0) {
      labels = fetch_imagenet_labels(model.classes, reporter);
    }
    std::string architecture = model.architecture;
    std::unique_ptr<quern_classifier> loaded(new quern_classifier{
        std::move(architecture), preprocessing,
        Classifier(std::move(target), std::move(model), tensors, batch_images, given.threads, reporter),
        std::move(labels)});
    for (const std::string& label : loaded->labels) loaded->label_pointers.push_back(label.c_str());
    result = loaded.release();
  });
}

void quern_classifier_free(quern_classifier* classifier) { delete classifier; }

quern_status quern_classifier_get_info(const quern_classifier* classifier, quern_classifier_info* info,
                                       quern_error** error) {
  return guarded(error, [&] {
    const DeviceInfo& device = required(classifier, "classifier")->classifier.device();
    write_struct(info,
                 {.architecture = classifier->architecture.c_str(),
                  .device = device.name.c_str(),
                  .device_description = device.description.c_str(),
                  .device_variant = device.variant.c_str(),
                  .height = classifier->preprocessing.height,
                  .width = classifier->preprocessing.width,
                  .classes = classifier->classifier.classes(),
                  .labels = classifier->labels.empty() ? nullptr : classifier->label_pointers.data()},
                 "info");
  });
}

quern_status quern_classifier_prepare(const quern_classifier* classifier, const quern_image* image,
                                      float* input, size_t capacity, quern_error** error) {
  return guarded(error, [&] {
    const Preprocessing& preprocessing = required(classifier, "classifier")->preprocessing;
    const std::span<float> output = output_of(input, capacity, 1, preprocessing.floats(), "input");
    preprocessing.apply(image_of(read_struct(required(image, "image"), "image")), output);
  });
}

quern_status quern_classifier_context_create(const quern_classifier* classifier,
                                             const quern_classifier_context_options* options,
                                             quern_classifier_context** context, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(context, "context");
    const auto given = read_struct(options, "options");
    result = new quern_classifier_context{ClassifierContext(required(classifier, "classifier")->classifier,
                                                            batch_images_of(given), given.threads)};
  });
}

void quern_classifier_context_free(quern_classifier_context* context) { delete context; }

quern_status quern_classify(quern_classifier_context* context, const float* inputs, size_t count,
                            float* logits, size_t capacity, quern_error** error) {
  return guarded(error, [&] {
    const Classifier& classifier = required(context, "context")->context.classifier();
    const std::span<float> output = output_of(logits, capacity, count, classifier.classes(), "logits");
    context->context.classify(required_array(inputs, count * classifier.input_floats(), "inputs"), output);
  });
}
