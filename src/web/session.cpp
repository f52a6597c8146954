#include "web/session.h"

#include <quern/diagnose.h>

#include <array>

#include "base/resources.h"
#include "client/bench.h"
#include "client/sampling.h"

namespace quern::web {
namespace {

using client::call;
using client::make;

// Null if it is absent.
const char* text_of(const json& request, const char* key) {
  const auto found = request.find(key);
  return found == request.end() || found->is_null() ? nullptr : found->get_ref<const std::string&>().c_str();
}

json description(const char* task, const auto& info, int32_t threads) {
  return {{"task", task}, {"architecture", info.architecture}, {"threads", threads}};
}

}  // namespace

json Session::serve(const json& request, std::span<const float> samples) {
  if (!runtime_) {
    const quern_runtime_options options = {.size = sizeof options, .reporter = &reporter};
    runtime_ = make<client::Runtime>(quern_runtime_create, &options);
  }
  const std::string op = request.at("op");
  if (op == "load") return load(request);
  if (op == "generate") return generate(request);
  if (op == "bench") return bench(request);
  if (op == "check") return check(request);
  if (op != "transcribe") fail(Code::invalid_argument, "there is no request {}: use a matching package", op);
  transcribe(request, samples);
  return nullptr;
}

json Session::load(const json& request) {
  context_.reset(), model_.reset(), tokenizer_.reset(), speech_.reset();
  threads_ = resolve_thread_count(request.value("threads", 0));
  const char* device = text_of(request, "device");
  call(quern_runtime_check_device, runtime_.get(), device);
  const quern_source_options opening = {sizeof opening, &reporter, 0, text_of(request, "type")};
  const auto source = make<client::Source>(quern_source_open, text_of(request, "path"), &opening);
  int32_t task = 0;
  call(quern_source_get_task, source.get(), &task);
  if (task != QUERN_TASK_TEXT && task != QUERN_TASK_SPEECH)
    fail(Code::unsupported,
         "this is an {} model, and a browser runs language and speech models: pick one of those",
         task == QUERN_TASK_IMAGE ? "image" : "embedding");
  call(quern_source_check, source.get());
  // Only this thread can read files, or reach a GPU.
  const quern_model_options options = {
      .size = sizeof options, .reporter = &reporter, .threads = 1, .device = device};
  return task == QUERN_TASK_SPEECH ? load_speech(source, options)
                                   : load_text(source, options, request.value("contextTokens", 0));
}

json Session::load_text(const client::Source& source, quern_model_options options, int64_t context_tokens) {
  const quern_tokenizer_options tokenizing = {sizeof tokenizing, &reporter};
  tokenizer_ = make<client::Tokenizer>(quern_tokenizer_load, source.get(), &tokenizing);
  const quern_context_options context = {
      .size = sizeof context, .reporter = &reporter, .context_tokens = context_tokens, .threads = threads_};
  options.context = &context;
  model_ = make<client::Model>(quern_model_load, runtime_.get(), source.get(), &options);
  context_ = client::create_context(model_, context);
  const quern_model_info info = client::info_of(model_);
  json result = description("text", info, threads_);
  result["parameters"] = info.parameters;
  result["weightBytes"] = info.weight_bytes;
  result["contextTokens"] = client::options_of(context_).context_tokens;
  result["hasChatTemplate"] = client::info_of(tokenizer_).has_chat_template != 0;
  return result;
}

json Session::load_speech(const client::Source& source, const quern_model_options& options) {
  speech_ = make<client::SpeechModel>(quern_speech_model_load, runtime_.get(), source.get(), &options);
  const quern_speech_model_info info = client::info_of(speech_);
  json result = description("speech", info, threads_);
  result["languages"] = std::vector<std::string>(info.languages, info.languages + info.language_count);
  return result;
}

void Session::require_text_model() const {
  if (!context_) fail(Code::invalid_argument, "this needs a language model: load one");
}

client::Tokens Session::prompt_of(const json& request) const {
  if (request.contains("messages"))
    return client::tokens_from(quern_tokenize_chat, tokenizer_.get(), request["messages"].dump().c_str(), 0);
  const std::string text = request.at("prompt");
  return client::tokens_from(quern_tokenize, tokenizer_.get(), text.data(), text.size(), QUERN_ADD_SPECIAL);
}

json Session::generate(const json& request) const {
  require_text_model();
  const client::Tokens prompt = prompt_of(request);
  const json stops = request.value("stop", json::array());
  std::vector<const char*> stop_strings;
  for (const json& stop : stops) stop_strings.push_back(stop.get_ref<const std::string&>().c_str());
  quern_generate_options options = client::options_for({.temperature = request.at("temperature"),
                                                        .top_k = request.at("topK"),
                                                        .top_p = request.at("topP"),
                                                        .min_p = request.at("minP"),
                                                        .repeat_penalty = request.at("repeatPenalty"),
                                                        .seed = request.at("seed")});
  options.reporter = &reporter;
  options.flags = request.contains("messages") ? uint32_t{QUERN_NEW_TEXT} : 0;
  options.max_tokens = request.value("maxTokens", int64_t{0});
  options.stop_strings = stop_strings.data();
  options.stop_string_count = stop_strings.size();
  options.on_token = [](void*, const quern_token_event* event) {
    const std::string_view text(event->text, event->length);
    return send({{"event", "token"}, {"token", event->token}, {"text", text}}) ? 1 : 0;
  };
  quern_generate_result result = {sizeof result};
  call(quern_generate, context_.get(), tokenizer_.get(), prompt.data(), prompt.size(), &options, &result);
  constexpr std::array finishes = {"end", "stop", "length", "context", "cancelled"};
  return {{"finish", finishes.at(result.finish)},   {"promptTokens", prompt.size()},
          {"reusedTokens", result.reused_tokens},   {"generatedTokens", result.generated_tokens},
          {"promptSeconds", result.prompt_seconds}, {"generationSeconds", result.generation_seconds}};
}

void Session::transcribe(const json& request, std::span<const float> samples) const {
  if (!speech_) fail(Code::invalid_argument, "this needs a speech model: load one");
  const quern_audio audio = {
      .size = sizeof audio, .samples = samples.data(), .sample_count = samples.size(), .sample_rate = 16000};
  const quern_transcribe_options options = {
      .size = sizeof options,
      .reporter = &reporter,
      .flags = request.value("translate", false) ? uint32_t{QUERN_SPEECH_TRANSLATE} : 0,
      .threads = threads_,
      .language = text_of(request, "language"),
      .on_segment = [](void*, const quern_segment* segment) {
        const json event = {{"event", "segment"},
                            {"start", segment->start},
                            {"end", segment->end},
                            {"text", segment->text},
                            {"language", segment->language}};
        return send(event) ? 1 : 0;
      }};
  call(quern_transcribe, speech_.get(), &audio, &options);
}

// In the model's own context, since a second may not fit.
json Session::bench(const json& request) const {
  require_text_model();
  call(quern_context_truncate, context_.get(), 0, 0);
  client::Bench bench(model_, context_, 0, &reporter, &reporter);
  const auto speeds = [&](int32_t prompt, int32_t generation) {
    std::vector<double> found;
    if (prompt + generation <= 0) return found;
    bench.warm_up(prompt, generation);
    while (std::ssize(found) < request.value("repetitions", 3))
      found.push_back(bench.tokens_per_second(prompt, generation));
    return found;
  };
  return {{"prompt", speeds(request.value("prompt", 0), 0)},
          {"generation", speeds(0, request.value("generation", 0))}};
}

json Session::check(const json& request) const {
  const quern_check_options options = {.size = sizeof options,
                                       .reporter = &reporter,
                                       .devices = text_of(request, "device"),
                                       .op = text_of(request, "only"),
                                       .threads = request.value("threads", 0),
                                       .formats = text_of(request, "formats")};
  return json::parse(make<client::Returned<char>>(quern_check, runtime_.get(), &options).get());
}

}  // namespace quern::web
