#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"

using namespace quern;
using namespace quern::api;

quern_status quern_context_create(const quern_model* model, const quern_context_options* options,
                                  quern_context** context, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(context, "context");
    const auto given = read_struct(options, "options");
    result = new quern_context{
        Context(required(model, "model")->model, context_options(given), reporter_from(given.reporter))};
  });
}

void quern_context_free(quern_context* context) { delete context; }

quern_status quern_context_get_options(const quern_context* context, quern_context_options* options,
                                       quern_error** error) {
  return guarded(error, [&] {
    const ContextOptions& settings = required(context, "context")->context.options();
    write_struct(options,
                 {.context_tokens = settings.context_tokens,
                  .batch_tokens = settings.batch_tokens,
                  .sequences = settings.sequences,
                  .threads = settings.threads},
                 "options");
  });
}

quern_status quern_context_get_tokens(const quern_context* context, int32_t sequence, int32_t** tokens,
                                      size_t* count, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(tokens, "tokens");
    auto& result_count = cleared(count, "count");
    const auto held = required(context, "context")->context.tokens(sequence);
    result = hand_over(held);
    result_count = held.size();
  });
}

quern_status quern_context_truncate(quern_context* context, int32_t sequence, int64_t length,
                                    quern_error** error) {
  return guarded(error, [&] { required(context, "context")->context.truncate(sequence, length); });
}

quern_status quern_evaluate(quern_context* context, const quern_batch* batch, quern_error** error) {
  return guarded(error, [&] {
    Context& target = required(context, "context")->context;
    const auto given = read_struct(required(batch, "batch"), "batch");
    const auto tokens = required_array(given.tokens, given.count, "batch.tokens");
    const auto logits = required_array(given.logits, given.logits_capacity, "batch.logits");
    const Reporter reporter = reporter_from(given.reporter);

    std::vector<BatchEntry>& entries = context->entries;
    entries.resize(tokens.size());
    for (size_t index = 0; index < entries.size(); ++index) {
      entries[index] = {.token = tokens[index],
                        .sequence = given.sequences != nullptr ? given.sequences[index] : 0,
                        .wants_logits = given.wants_logits != nullptr
                                            ? given.wants_logits[index] != 0
                                            : given.logits != nullptr && index + 1 == entries.size()};
    }
    const auto keep_going = [&](size_t done) {
      reporter.progress("evaluating", done, entries.size());
      return true;
    };
    if (given.top_k == 0) {
      target.evaluate(entries, logits, keep_going);
    } else {
      target.evaluate_likeliest(entries, static_cast<int64_t>(given.top_k),
                                required_array(given.top_tokens, given.logits_capacity, "batch.top_tokens"),
                                logits, keep_going);
    }
    for (size_t index = 1; index < entries.size(); ++index) {
      if (entries[index].sequence == entries[index - 1].sequence) target.checkpoint(entries[index].sequence);
    }
  });
}
