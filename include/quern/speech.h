/* Speech to text. The conventions of quern.h hold here too. */
#ifndef QUERN_SPEECH_H
#define QUERN_SPEECH_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Weights on a device, with their vocabulary. Any number of threads may transcribe with one at once. */
typedef struct quern_speech_model quern_speech_model;

/* The strings live as long as the model. */
typedef struct quern_speech_model_info {
  size_t size;
  const char* architecture;
  const char* device;
  const char* device_description;
  const char* device_variant;
  int64_t sample_rate;          /* audio at any other is resampled */
  const char* const* languages; /* codes such as "en"; none if the model has no notion of them */
  size_t language_count;
} quern_speech_model_info;

QUERN_API quern_status quern_speech_model_load(const quern_runtime* runtime, const quern_source* source,
                                               const quern_model_options* options, quern_speech_model** model,
                                               quern_error** error);
QUERN_API void quern_speech_model_free(quern_speech_model* model);
QUERN_API quern_status quern_speech_model_get_info(const quern_speech_model* model,
                                                   quern_speech_model_info* info, quern_error** error);

/* Valid during the callback. */
typedef struct quern_segment {
  size_t size;
  double start; /* in seconds from the start of the recording */
  double end;
  const char* text;     /* valid UTF-8, with no space at either end */
  const char* language; /* a code such as "en"; empty if the model has no notion of it */
  const int32_t* tokens;
  size_t token_count;
  double temperature;
  double average_log_probability;
  double no_speech_probability; /* 0 if the model has no notion of it */
} quern_segment;

enum {
  QUERN_SPEECH_TRANSLATE = 1,     /* write English, whatever is spoken */
  QUERN_SPEECH_NO_TIMESTAMPS = 2, /* one segment for each window of audio */
  QUERN_SPEECH_NO_FALLBACK = 4,   /* never retry a window at a higher temperature */
  QUERN_SPEECH_PREVIOUS_TEXT = 8  /* prompt each window with the text before it */
};

/* An option that the model cannot honour gives QUERN_UNSUPPORTED. */
typedef struct quern_transcribe_options {
  size_t size;
  const quern_reporter* reporter; /* "transcribing" counts milliseconds of audio */
  uint32_t flags;
  int32_t threads;
  const char* language; /* a code or an English name; by default detected */
  const char* prompt;   /* text to continue from, which guides spelling and style */
  int32_t beam;         /* up to 16; by default greedy */
  int32_t batch;        /* windows decoded together, up to 64; by default 1 */
  double temperature;   /* of the first attempt, up to 1 */
  uint64_t seed;

  void* user;
  /* Required. Called on the caller's thread with each segment, in order. Return 0 to cancel the call. */
  int (*on_segment)(void* user, const quern_segment* segment);
} quern_transcribe_options;

/* Set one of `path`, `bytes`, `read` and `samples`. The first three give a recording in any format that quern
 * reads, which is known by its content. */
typedef struct quern_audio {
  size_t size;
  const char* name; /* what messages call it; by default its path */
  const char* path; /* of a file or a named pipe */
  const void* bytes;
  size_t length;
  void* user;
  /* Called on the caller's thread. Waits for some bytes, and returns their number: 0 at the end, or -1 to
   * fail the call with QUERN_IO_ERROR. */
  int64_t (*read)(void* user, void* bytes, size_t capacity);
  const float* samples; /* mono, from -1 to 1 */
  size_t sample_count;
  int64_t sample_rate; /* of `samples`: 1,000 to 1,536,000 Hz */
} quern_audio;

/* Memory does not grow with the recording, so damage late in it fails the call after the earlier segments. */
QUERN_API quern_status quern_transcribe(const quern_speech_model* model, const quern_audio* audio,
                                        const quern_transcribe_options* options, quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
