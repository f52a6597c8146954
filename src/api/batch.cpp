#include <quern/batch.h>

#include "api/boundary.h"
#include "api/generation.h"
#include "api/handles.h"
#include "api/options.h"
#include "generation/batcher.h"

using namespace quern;
using namespace quern::api;

struct quern_batcher {
  std::shared_ptr<Batcher> batcher;
};

struct quern_job {
  std::shared_ptr<Batcher> batcher;
  std::shared_ptr<Batcher::Job> job;
  std::optional<TokenEvent> last;
};

QUERN_ENDS_WITH(quern_batcher_info, busy_seconds);

quern_status quern_batcher_create(const quern_model* model, const quern_tokenizer* tokenizer,
                                  const quern_context_options* options, quern_batcher** batcher,
                                  quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(batcher, "batcher");
    const auto given = read_struct(options, "options");
    result = new quern_batcher{std::make_shared<Batcher>(
        Context(required(model, "model")->model, context_options(given), reporter_from(given.reporter)),
        required(tokenizer, "tokenizer")->vocabulary)};
  });
}

void quern_batcher_free(quern_batcher* batcher) { delete batcher; }

quern_status quern_batcher_get_info(const quern_batcher* batcher, quern_batcher_info* info,
                                    quern_error** error) {
  return guarded(error, [&] {
    const Batcher& own = *required(batcher, "batcher")->batcher;
    const BatcherCounts counts = own.counts();
    write_struct(info,
                 {.context_tokens = own.options().context_tokens,
                  .sequences = own.options().sequences,
                  .running_jobs = counts.running_jobs,
                  .waiting_jobs = counts.waiting_jobs,
                  .steps = counts.steps,
                  .prompt_tokens = counts.prompt_tokens,
                  .reused_tokens = counts.reused_tokens,
                  .generated_tokens = counts.generated_tokens,
                  .busy_seconds = counts.busy_seconds},
                 "info");
  });
}

quern_status quern_job_start(quern_batcher* batcher, const int32_t* prompt, size_t count,
                             const quern_generate_options* options, quern_job** job, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(job, "job");
    auto given = read_struct(options, "options");
    const bool goes_first = (given.flags & QUERN_JOB_GOES_FIRST) != 0;
    given.flags &= ~uint32_t{QUERN_JOB_GOES_FIRST};
    if (given.reporter != nullptr || given.sequence != 0 || given.on_token != nullptr) {
      fail(Code::invalid_argument,
           "a job has no reporter, sequence or on_token: take its tokens with quern_job_next");
    }
    auto made = std::make_unique<quern_job>(quern_job{required(batcher, "batcher")->batcher});
    made->job =
        made->batcher->start(required_array(prompt, count, "prompt"), generate_options(given), goes_first);
    result = made.release();
  });
}

void quern_job_free(quern_job* job) {
  if (job != nullptr) job->batcher->cancel(*job->job);
  delete job;
}

quern_status quern_job_next(quern_job* job, double seconds, int32_t* state, quern_token_event* event,
                            quern_error** error) {
  return guarded(error, [&] {
    constexpr double longest_wait = 1e8;  // three years, which no clock overflows at
    auto& result = cleared(state, "state");
    write_struct(event, {}, "event");  // a bad size loses no token
    if (!(seconds >= 0)) fail(Code::invalid_argument, "cannot wait {} seconds: give 0 or more", seconds);
    required(job, "job");
    job->last = job->batcher->next(*job->job, std::min(seconds, longest_wait));
    if (job->last) write_struct(event, event_for(*job->last), "event");
    result = job->last                         ? QUERN_JOB_TOKEN
             : job->batcher->result(*job->job) ? QUERN_JOB_FINISHED
                                               : QUERN_JOB_PENDING;
  });
}

quern_status quern_job_get_result(const quern_job* job, quern_generate_result* result, quern_error** error) {
  return guarded(error, [&] {
    const auto outcome = required(job, "job")->batcher->result(*job->job);
    if (!outcome) fail(Code::invalid_argument, "the job has not finished: call quern_job_next until it has");
    write_result(result, *outcome);
  });
}
