/* Embeddings: a vector for each text. The rules at the top of quern.h hold here too. */
#ifndef QUERN_EMBED_H
#define QUERN_EMBED_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model and the memory to run it. It is for one thread at a time. */
typedef struct quern_embedder quern_embedder;

typedef enum quern_pooling {
  QUERN_POOLING_DEFAULT = 0, /* as the model's files say; if they do not, a guess, with a warning */
  QUERN_POOLING_MEAN = 1,
  QUERN_POOLING_FIRST = 2,
  QUERN_POOLING_LAST = 3
} quern_pooling;

typedef struct quern_embedder_options {
  size_t size;
  /* Of its `context`, context_tokens is the longest text. `sequences` is not used. */
  const quern_model_options* model;
  int32_t pooling;   /* a quern_pooling */
  int32_t normalise; /* a quern_switch: to a length of 1. A GGUF file that does not say is normalised. */
} quern_embedder_options;

/* The strings live as long as the embedder. */
typedef struct quern_embedder_info {
  size_t size;
  const char* architecture;
  const char* device;
  const char* device_description;
  const char* device_variant;
  int64_t dimensions;
  int64_t most_tokens; /* in a text */
  int32_t pooling;
  int32_t normalises;
} quern_embedder_info;

/* Of an encoder such as BERT, or of a language model. */
QUERN_API quern_status quern_embedder_load(const quern_runtime* runtime, const quern_source* source,
                                           const quern_embedder_options* options, quern_embedder** embedder,
                                           quern_error** error);
QUERN_API void quern_embedder_free(quern_embedder* embedder);
QUERN_API quern_status quern_embedder_get_info(const quern_embedder* embedder, quern_embedder_info* info,
                                               quern_error** error);

typedef struct quern_texts {
  size_t size;
  const quern_reporter* reporter;
  size_t count;
  const size_t* lengths;
  const int32_t* tokens;   /* each text's in turn, as QUERN_ADD_SPECIAL gives them */
  float* vectors;          /* gets a row of `dimensions` for each text */
  size_t vectors_capacity; /* in floats */
} quern_texts;

/* A text of more than most_tokens gives QUERN_CONTEXT_FULL, before any work. */
QUERN_API quern_status quern_embed(quern_embedder* embedder, const quern_texts* texts, quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
