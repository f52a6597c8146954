#include <algorithm>
#include <list>

#include "base/ascii.h"
#include "base/environment.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/terminal.h"
#include "server/server.h"

namespace quern::cli {
namespace {

using server::Task;

std::vector<std::string> lower_case_list(const std::string& list) {
  std::vector<std::string> items;
  for (const std::string_view item : split_list(list, ',')) items.push_back(ascii_lower(ascii_trimmed(item)));
  return items;
}

server::Settings server_settings(const Arguments& arguments) {
  const ServeArguments& given = arguments.serve;
  server::Settings settings{
      .api_key = given.api_key.value_or(environment_variable("QUERN_API_KEY").value_or("")),
      .origins = lower_case_list(given.origins),
      .hosts = lower_case_list(given.hosts),
      .checks_names = given.checks_names,
      .audio_seconds = given.audio_seconds,
      .max_tokens = std::max<int64_t>(arguments.max_tokens, -1),
      .sampling = arguments.sampler};
  // An unset variable in a script must not leave the server open. The HTTP library rewrites % in headers.
  if ((settings.api_key.empty() && (given.api_key || is_variable_set("QUERN_API_KEY"))) ||
      std::ranges::any_of(settings.api_key, [](char c) { return c <= ' ' || c > '~' || c == '%'; })) {
    throw UsageError("--api-key and QUERN_API_KEY take some printable ASCII, with no space and no %");
  }
  for (const std::string& origin : settings.origins) {
    const size_t scheme = origin.find("://");
    if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos))
      throw UsageError(
          fmt::format("--cors takes * or origins such as https://example.org, not \"{}\"", origin));
  }
  return settings;
}

// A model on this machine is listed without its folder, which is no business of the clients.
std::vector<std::string> served_names(const std::string& model, const std::string& alias) {
  std::vector<std::string> names = {short_name(model), model};
  if (!alias.empty()) names.insert(names.begin(), alias);
  return names;
}

server::ModelSetup model_setup(const Arguments& arguments, Source source, Console& console) {
  server::ModelSetup setup{.names = served_names(arguments.model, ""),
                           .source = std::move(source),
                           .options = model_options(arguments, console),
                           .context = context_options(arguments, console),
                           .most_waiting = arguments.serve.queue};
  setup.context.sequences = arguments.serve.parallel;
  return setup;
}

// It shares the devices and threads with MODEL, and none of the options that describe that model.
server::ModelSetup further_setup(const Arguments& arguments, const std::string& name, Task task,
                                 Console& console) {
  Source source = open_source({.model = name}, console);
  call(quern_source_check, source.get());
  server::ModelSetup setup = model_setup(arguments, std::move(source), console);
  setup.names = served_names(name, "");
  setup.task = task;
  setup.options.cache_type = nullptr;
  if (setup.options.gpu_layers > 0) setup.options.gpu_layers = 0;
  setup.context.context_tokens = 0;
  return setup;
}

void introduce(const server::ServedModel& model, Console& console) {
  const server::ServedModel::Facts& facts = model.facts();
  note_device(facts.device.c_str(), facts.device_description.c_str(), facts.device_variant, console);
  std::string details;
  if (model.task() == Task::language) {
    details = fmt::format(", in {} slots of {} tokens; ", facts.slots, facts.context_tokens);
    details += model.vocabulary().has_chat_template()
                   ? fmt::format("tool calls in the manner of {}{}", model.dialect().calls->name,
                                 model.dialect().shows_tools ? "" : ", which the server explains to it")
                   : "it has no chat template";
  }
  console.note("{} model: {}{}", name_of(model.task()), model.name(), details);
}

}  // namespace

void serve_command(const Arguments& arguments, Console& console) {
  const ServeArguments& given = arguments.serve;
  const server::Settings settings = server_settings(arguments);
  const server::Listener listener(given.host, given.port);
  if (!listener.is_loopback() && settings.api_key.empty()) {
    console.note("warning: anyone who can reach {} can use the model: give --api-key, or leave out --host",
                 listener.url());
  }
  std::optional<std::string> chat_template;
  if (arguments.chat_template_file) chat_template = read_text_file(*arguments.chat_template_file, console);

  CheckedModel checked = check_model(arguments, console);
  // The console is for one thread.
  const server::Log log = [](std::string_view line) { write_diagnostics(fmt::format("{}\n", line)); };
  std::list<server::ServedModel> owned;
  std::vector<server::ServedModel*> models;
  const auto load = [&](server::ModelSetup setup) {
    server::ServedModel& model = owned.emplace_back(checked.runtime, std::move(setup), log);
    if (std::ranges::count(models, model.task(), &server::ServedModel::task) > 0)
      throw UsageError(
          fmt::format("MODEL is the {0} model already: leave out --{0}-model", name_of(model.task())));
    introduce(model, console);
    models.insert(models.begin(), &model);
  };
  // MODEL comes last, since it is the one to be split if a GPU is short of memory.
  if (!given.speech_model.empty()) load(further_setup(arguments, given.speech_model, Task::speech, console));
  if (!given.embedding_model.empty())
    load(further_setup(arguments, given.embedding_model, Task::embedding, console));
  server::ModelSetup setup = model_setup(arguments, std::move(checked.source), console);
  setup.names = served_names(arguments.model, given.alias);
  setup.chat_template = std::move(chat_template);
  if (given.embeds) setup.task = Task::embedding;
  load(std::move(setup));

  widen_thread_stacks();  // cpp-httplib's patterns recurse for each character of a header
  server::serve(listener, models, settings, log, interrupted);
}

}  // namespace quern::cli
