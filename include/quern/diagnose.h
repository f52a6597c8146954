/* Looking inside: plans, profiles, the conformance suite and verification. The conventions are quern.h's.
 * Results are JSON, which docs/diagnosing.md describes; later versions may add members. */
#ifndef QUERN_DIAGNOSE_H
#define QUERN_DIAGNOSE_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What loading a model and making one context would take, without taking it: each weight's device and layout,
 * bytes for each pool, and each fallback with its reason. The options' `context` matters to language models
 * alone, but for its threads. */
QUERN_API quern_status quern_plan(const quern_runtime* runtime, const quern_source* source,
                                  const quern_model_options* options, char** json, quern_error** error);

/* A profile hears of every run on a runtime that had it in its options, from any number of threads. */
QUERN_API quern_status quern_profile_create(quern_profile** profile, quern_error** error);
QUERN_API void quern_profile_free(quern_profile* profile);
QUERN_API quern_status quern_profile_describe(const quern_profile* profile, char** json, quern_error** error);
/* In the Trace Event format, which Perfetto opens. */
QUERN_API quern_status quern_profile_write_trace(const quern_profile* profile, const char* path,
                                                 quern_error** error);

typedef enum quern_check_mode {
  QUERN_CHECK_RESULTS = 0,
  QUERN_CHECK_SPEED = 1,
  QUERN_CHECK_LIST = 2 /* only lists the kernel tables */
} quern_check_mode;

typedef struct quern_check_options {
  size_t size;
  const quern_reporter* reporter;
  const char* devices;   /* with commas between them; by default all but the reference */
  const char* op;        /* only this op's cases */
  const char* case_file; /* only this case, which quern_verify wrote */
  int32_t mode;          /* a quern_check_mode */
  int32_t threads;
  uint64_t seed;
  const char* formats; /* with commas between them: leaves out the cases for other weight formats */
} quern_check_options;

/* The conformance suite. A wrong result is no error: it counts in the JSON's "failed". */
QUERN_API quern_status quern_check(const quern_runtime* runtime, const quern_check_options* options,
                                   char** json, quern_error** error);

typedef struct quern_verify_options {
  size_t size;
  const quern_reporter* reporter;
  const char* device;     /* by default the best one */
  const char* against;    /* by default the CPU, and for the CPU the reference */
  const char* case_file;  /* if set, a divergence is written here */
  int64_t context_tokens; /* of a language model's long prompt, with the token after it; by default 1,101 */
  int32_t batch_tokens;
  int32_t threads;
  int64_t gpu_layers; /* these two as in quern_model_options; they apply to the run of the whole model */
  int64_t gpu_memory;
  const char* cache_type; /* as in quern_model_options */
} quern_verify_options;

/* Runs a model on a device beside a trusted one. A divergence is no error: the JSON's "passed" is then false.
 */
QUERN_API quern_status quern_verify(const quern_runtime* runtime, const quern_source* source,
                                    const quern_verify_options* options, char** json, quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
