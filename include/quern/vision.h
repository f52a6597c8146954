/* Image classification. The conventions are those of quern.h. */
#ifndef QUERN_VISION_H
#define QUERN_VISION_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Classifiers: an image model's weights on a device */

typedef struct quern_classifier quern_classifier;
typedef struct quern_classifier_context_options quern_classifier_context_options;

enum {
  /* If the source is a folder of an ImageNet-1k model with no labels, get them from the hub or its cache. If
   * that fails, it is a warning. Without this flag, loading never uses the network. */
  QUERN_CLASSIFIER_FETCH_LABELS = 1
};

typedef struct quern_classifier_options {
  size_t size;
  const quern_reporter* reporter;
  uint32_t flags;
  int32_t threads;    /* for loading */
  const char* device; /* by default the best one */
  int64_t gpu_layers; /* these three as in quern_model_options */
  int64_t gpu_memory;
  const quern_classifier_context_options* context;
} quern_classifier_options;

/* The strings live as long as the classifier. */
typedef struct quern_classifier_info {
  size_t size;
  const char* architecture;
  const char* device;
  const char* device_description;
  const char* device_variant;
  int64_t height; /* an input is [height, width, 3] floats: red, green and blue, normalised */
  int64_t width;
  int64_t classes;
  const char* const* labels; /* one for each class, perhaps empty; NULL if the model names none */
} quern_classifier_info;

QUERN_API quern_status quern_classifier_load(const quern_runtime* runtime, const quern_source* source,
                                             const quern_classifier_options* options,
                                             quern_classifier** classifier, quern_error** error);
QUERN_API void quern_classifier_free(quern_classifier* classifier);
QUERN_API quern_status quern_classifier_get_info(const quern_classifier* classifier,
                                                 quern_classifier_info* info, quern_error** error);

/* Set one of `path`, `bytes` and `pixels`. */
typedef struct quern_image {
  size_t size;
  const char* name;  /* what errors call it; by default its path */
  const char* path;  /* of a JPEG, PNG, BMP or GIF file */
  const void* bytes; /* of such a file */
  size_t length;
  const uint8_t* pixels; /* red, green and blue, from the top left */
  int64_t width;
  int64_t height;
  size_t row_bytes; /* by default 3 x width */
} quern_image;

/* Resizes, crops and normalises an image as the model asks, into one input. `capacity` is in floats. Any
 * number of threads may call this at once, during quern_classify too. */
QUERN_API quern_status quern_classifier_prepare(const quern_classifier* classifier, const quern_image* image,
                                                float* input, size_t capacity, quern_error** error);

/* Contexts: the scratch memory and threads to run a classifier. Any number share its weights. */

typedef struct quern_classifier_context quern_classifier_context;

struct quern_classifier_context_options {
  size_t size;
  int32_t threads;      /* by default the cores that affinity and the container's quota allow */
  int64_t batch_images; /* the most that one step takes; by default 1 */
};

QUERN_API quern_status quern_classifier_context_create(const quern_classifier* classifier,
                                                       const quern_classifier_context_options* options,
                                                       quern_classifier_context** context,
                                                       quern_error** error);
QUERN_API void quern_classifier_context_free(quern_classifier_context* context);

/* From `count` inputs, one after another, to a row of `classes` logits for each. `capacity` is that of
 * `logits`, in floats. It allocates nothing and starts no thread. */
QUERN_API quern_status quern_classify(quern_classifier_context* context, const float* inputs, size_t count,
                                      float* logits, size_t capacity, quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
