// Language models: tokens, logits, and replies as jobs of a batcher.
#include <quern/batch.h>

#include <algorithm>
#include <array>
#include <optional>

#include "client/sampling.h"
#include "python/closable.h"
#include "python/loading.h"
#include "python/matrix.h"

namespace quern::python {
namespace {

using client::Tokens;

// Logits can be interrupted only between steps, and longer ones gain little.
constexpr int64_t logits_step = 128;

struct TextHandles {
  client::Model model;
  quern_context_options context;
  // A model with no tokenizer can still give logits.
  std::optional<Error> no_tokenizer;
  client::Tokenizer vocabulary;
  client::Batcher batcher;

  const quern_tokenizer* tokenizer() const {
    if (no_tokenizer) throw Error(*no_tokenizer);
    return vocabulary.get();
  }
};

std::shared_ptr<TextHandles> load_text(nb::handle request, nb::handle listener) {
  Call call(listener);
  Loading loading(request, call);
  auto text = std::make_shared<TextHandles>();
  call.run([&] {
    loading.open();
    text->model = client::make<client::Model>(quern_model_load, loading.runtime.get(), loading.source.get(),
                                              &loading.model);
    try {
      text->vocabulary = loading.load_tokenizer();
    } catch (const Error& error) {
      if (error.code() != Code::not_found) throw;
      text->no_tokenizer = error;
      text->context = client::options_of(client::create_context(text->model, loading.context));
      return;
    }
    text->batcher = client::make<client::Batcher>(quern_batcher_create, text->model.get(), text->tokenizer(),
                                                  &loading.context);
    quern_batcher_info info{sizeof info};
    client::call(quern_batcher_get_info, text->batcher.get(), &info);
    text->context = {.size = sizeof text->context,
                     .context_tokens = info.context_tokens,
                     .threads = loading.context.threads};
  });
  return text;
}

// What `settings` leaves out is as on the command line.
client::Sampling sampling_from(const nb::dict& settings) {
  client::Sampling sampling;
  const auto read = [&]<class T>(const char* name, T& value) {
    if (settings.contains(name)) value = nb::cast<T>(settings[name]);
  };
  read("temperature", sampling.temperature);
  read("top_k", sampling.top_k);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repeat_penalty", sampling.repeat_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("seed", sampling.seed);
  return sampling;
}

// For one thread at a time, but any may close it.
class Job : public Closable<quern_job> {
 public:
  using Closable::Closable;

  // A token and its text, or what is known of the finished reply, or None if the time runs out first.
  nb::object next(double seconds) const {
    const auto job = share();
    int32_t state = 0;
    quern_token_event event{sizeof event};
    {
      const Unlocked unlocked;
      client::call(quern_job_next, job.get(), seconds, &state, &event);
    }
    if (state == QUERN_JOB_PENDING) return nb::none();
    if (state == QUERN_JOB_TOKEN) return nb::make_tuple(event.token, as_str({event.text, event.length}));
    quern_generate_result result{sizeof result};
    client::call(quern_job_get_result, job.get(), &result);
    nb::dict summary;
    summary["finish"] = std::array{"end", "stop", "length", "context"}.at(result.finish);
    summary["reused_tokens"] = result.reused_tokens;
    summary["generated_tokens"] = result.generated_tokens;
    summary["prompt_seconds"] = result.prompt_seconds;
    summary["generation_seconds"] = result.generation_seconds;
    return summary;
  }
};

class Text : public Closable<TextHandles> {
 public:
  Text(nb::handle request, nb::handle listener) : Closable(load_text(request, listener)) {}

  nb::dict facts() const {
    const auto text = share();
    const quern_model_info info = client::info_of(text->model);
    nb::dict facts = common_facts(info);
    facts["vocabulary_size"] = info.vocabulary_size;
    facts["parameters"] = info.parameters;
    facts["weight_bytes"] = info.weight_bytes;
    facts["context_tokens"] = text->context.context_tokens;
    facts["has_chat_template"] = text->vocabulary && client::info_of(text->vocabulary).has_chat_template != 0;
    return facts;
  }

  Tokens tokenize(const nb::str& given, bool add_special) const {
    const auto text = share();
    const std::string_view bytes = as_utf8(given);
    const Unlocked unlocked;
    return client::tokens_from(quern_tokenize, text->tokenizer(), bytes.data(), bytes.size(),
                               add_special ? QUERN_ADD_SPECIAL : 0);
  }

  Tokens tokenize_chat(const nb::str& json) const {
    const auto text = share();
    const char* request = as_c_string(json, "the chat");
    const Unlocked unlocked;
    return client::tokens_from(quern_tokenize_chat, text->tokenizer(), request, 0);
  }

  nb::str detokenize(const Tokens& tokens) const {
    const auto text = share();
    char* bytes = nullptr;
    size_t length = 0;
    {
      const Unlocked unlocked;
      client::call(quern_detokenize, text->tokenizer(), tokens.data(), tokens.size(), 0, &bytes, &length);
    }
    const client::Returned<char> owner(bytes);
    return as_str({bytes, length});
  }

  // Each call has a context of its own, so it neither waits for replies nor disturbs their caches. It is as
  // long as theirs, since some models choose their rotary factors by that.
  Matrix::Array logits(const Tokens& tokens, nb::handle listener) const {
    const auto text = share();
    quern_context_options options = text->context;
    if (tokens.empty()) fail(Code::invalid_argument, "the prompt has no tokens: give some");
    if (std::ssize(tokens) > options.context_tokens) {
      fail(Code::context_full, "there are {} tokens but the context holds {}: raise context_tokens",
           tokens.size(), options.context_tokens);
    }
    options.batch_tokens = logits_step;
    options.sequences = 1;
    Matrix logits(tokens.size(), client::info_of(text->model).vocabulary_size);
    Call call(listener);
    call.run([&] {
      const std::vector<uint8_t> wanted(tokens.size(), 1);
      const quern_batch batch{.size = sizeof batch,
                              .reporter = call.reporter(),
                              .count = tokens.size(),
                              .tokens = tokens.data(),
                              .wants_logits = wanted.data(),
                              .logits = logits.values().data(),
                              .logits_capacity = logits.values().size()};
      client::call(quern_evaluate, client::create_context(text->model, options).get(), &batch);
    });
    return std::move(logits).into_array();
  }

  Job* start(const Tokens& prompt, bool is_chat, int64_t max_tokens, const nb::dict& sampling,
             const std::vector<nb::str>& stop, const nb::str& json_schema) const {
    const auto text = share();
    text->tokenizer();
    std::vector<const char*> stops(stop.size());
    std::ranges::transform(stop, stops.begin(), [](const nb::str& end) { return as_c_string(end, "stop"); });
    quern_generate_options options = client::options_for(sampling_from(sampling));
    options.flags = is_chat ? QUERN_NEW_TEXT : 0;
    options.max_tokens = max_tokens;
    options.stop_strings = stops.data();
    options.stop_string_count = stops.size();
    if (!as_utf8(json_schema).empty()) options.json_schema = as_c_string(json_schema, "json_schema");
    client::Job job;
    {
      const Unlocked unlocked;
      job = client::make<client::Job>(quern_job_start, text->batcher.get(), prompt.data(), prompt.size(),
                                      &options);
    }
    return new Job(std::move(job));
  }
};

}  // namespace

void bind_text(nb::module_& module) {
  nb::class_<Job>(module, "Job", nb::is_weak_referenceable())
      .def("next", &Job::next)
      .def("close", &Job::close);
  nb::class_<Text>(module, "Text")
      .def(nb::init<nb::handle, nb::handle>())
      .def("facts", &Text::facts)
      .def("tokenize", &Text::tokenize)
      .def("tokenize_chat", &Text::tokenize_chat)
      .def("detokenize", &Text::detokenize)
      .def("logits", &Text::logits)
      .def("start", &Text::start, nb::rv_policy::take_ownership)
      .def("check", &Text::check)
      .def("close", &Text::close);
}

}  // namespace quern::python
