/* Many replies at once from one model: continuous batching. The rules at the top of quern.h hold here too. */
#ifndef QUERN_BATCH_H
#define QUERN_BATCH_H

#include <quern/quern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A context and a thread of its own, whose every step advances all running jobs. Jobs share what the cache
 * holds of their prompts. Any number of threads may use a batcher at once, and a job one at a time. */
typedef struct quern_batcher quern_batcher;
typedef struct quern_job quern_job;

/* `options->sequences` jobs run at once. The rest wait, in the order in which they came. */
QUERN_API quern_status quern_batcher_create(const quern_model* model, const quern_tokenizer* tokenizer,
                                            const quern_context_options* options, quern_batcher** batcher,
                                            quern_error** error);
/* Its jobs go on. The thread ends with the last of them. */
QUERN_API void quern_batcher_free(quern_batcher* batcher);

typedef struct quern_batcher_info {
  size_t size;
  int64_t context_tokens; /* of each job */
  int64_t sequences;
  int64_t running_jobs;
  int64_t waiting_jobs;
  /* Since it was made: */
  int64_t steps;
  int64_t prompt_tokens; /* that were evaluated */
  int64_t reused_tokens; /* of prompts, found in the cache */
  int64_t generated_tokens;
  double busy_seconds;
} quern_batcher_info;

QUERN_API quern_status quern_batcher_get_info(const quern_batcher* batcher, quern_batcher_info* info,
                                              quern_error** error);

/* A flag of quern_generate_options, for a job that goes on with an earlier one's reply: it waits ahead of the
 * rest. */
enum { QUERN_JOB_GOES_FIRST = 0x10000 };

/* Starts what quern_generate would do, and returns at once. A bad prompt or option fails here. Nothing that
 * the arguments point to is needed afterwards. Leave `reporter`, `sequence` and `on_token` zero. */
QUERN_API quern_status quern_job_start(quern_batcher* batcher, const int32_t* prompt, size_t count,
                                       const quern_generate_options* options, quern_job** job,
                                       quern_error** error);
/* Cancels it, if it has not finished: it takes part in no step that starts later. */
QUERN_API void quern_job_free(quern_job* job);

typedef enum quern_job_state {
  QUERN_JOB_PENDING = 0, /* the time ran out first */
  QUERN_JOB_TOKEN = 1,   /* `event` is filled, and valid until the job's next call */
  QUERN_JOB_FINISHED = 2 /* every token has been taken */
} quern_job_state;

/* Waits up to `seconds` for the next token. Tokens that are not taken are kept, and never hold a step up.
 * A step that fails is the failure of each job in it, after that job's earlier tokens. */
QUERN_API quern_status quern_job_next(quern_job* job, double seconds, int32_t* state,
                                      quern_token_event* event, quern_error** error);
/* Of a job that quern_job_next has shown to be finished. */
QUERN_API quern_status quern_job_get_result(const quern_job* job, quern_generate_result* result,
                                            quern_error** error);

#ifdef __cplusplus
}
#endif

#endif
