#include "api/generation.h"

#include "api/boundary.h"
#include "api/handles.h"
#include "generation/generate.h"

using namespace quern;
using namespace quern::api;

static_assert(static_cast<int>(Finish::cancelled) == QUERN_FINISH_CANCELLED);

GenerateOptions quern::api::generate_options(const quern_generate_options& given) {
  check_flags(given.flags, QUERN_NEW_TEXT | QUERN_LOG_PROBABILITIES | QUERN_IGNORE_END);
  GenerateOptions options{.max_tokens = given.max_tokens,
                          .new_text = (given.flags & QUERN_NEW_TEXT) != 0,
                          .ignores_end = (given.flags & QUERN_IGNORE_END) != 0,
                          .sampler = {.frequency_penalty = given.frequency_penalty,
                                      .presence_penalty = given.presence_penalty,
                                      .top_k = given.top_k,
                                      .min_p = given.min_p,
                                      .temperature = given.temperature,
                                      .seed = given.seed}};
  if (given.penalty_window != 0) options.sampler.penalty_window = given.penalty_window;
  if (given.repeat_penalty != 0) options.sampler.repeat_penalty = given.repeat_penalty;
  if (given.top_p != 0) options.sampler.top_p = given.top_p;
  for (const char* stop : required_array(given.stop_strings, given.stop_string_count, "stop_strings"))
    options.stop_strings.emplace_back(required(stop, "stop_strings[i]"));
  if (given.json_schema != nullptr) options.json_schema = given.json_schema;
  for (const auto& [token, bias] : required_array(given.biases, given.bias_count, "biases"))
    options.biases.push_back({token, bias});
  if ((given.flags & QUERN_LOG_PROBABILITIES) != 0) options.likeliest_count = given.likeliest_count;
  return options;
}

quern_token_event quern::api::event_for(const TokenEvent& event) {
  return {sizeof(quern_token_event), event.token,
          event.text.c_str(),        event.text.size(),
          event.log_probability,     event.likeliest.size(),
          event.likeliest.data(),    event.likeliest_log_probabilities.data(),
          event.reused_tokens};
}

void quern::api::write_result(quern_generate_result* theirs, const GenerateResult& result) {
  write_struct(theirs,
               {.finish = static_cast<int32_t>(result.finish),
                .reused_tokens = result.reused_tokens,
                .generated_tokens = result.generated_tokens,
                .prompt_seconds = result.prompt_seconds,
                .generation_seconds = result.generation_seconds},
               "result");
}

quern_status quern_generate(quern_context* context, const quern_tokenizer* tokenizer, const int32_t* prompt,
                            size_t count, const quern_generate_options* options,
                            quern_generate_result* result, quern_error** error) {
  return guarded(error, [&] {
    if (result != nullptr) write_result(result, {});  // a bad size fails before the work
    const auto given = read_struct(options, "options");
    Context& target = required(context, "context")->context;
    const auto on_token = [&](const TokenEvent& token) {
      const quern_token_event event = event_for(token);
      return given.on_token == nullptr || given.on_token(given.user, &event) != 0;
    };
    const GenerateResult outcome =
        generate(target, given.sequence,
                 Generation(target, *required(tokenizer, "tokenizer")->vocabulary,
                            required_array(prompt, count, "prompt"), generate_options(given)),
                 on_token, reporter_from(given.reporter));
    if (result != nullptr) write_result(result, outcome);
  });
}
