#include "server/metrics.h"

#include "base/json_string.h"

namespace quern::server {
namespace {

std::string family_heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP quern_{0} {2}\n# TYPE quern_{0} {1}\n", name, type, help);
}

// A label has JSON's escapes for quotes and backslashes, and none for control characters.
std::string label_value(std::string text) {
  std::erase_if(text, [](char c) { return static_cast<uint8_t>(c) < ' '; });
  return json_string(text);
}

std::string model_families(std::span<ServedModel* const> models) {
  std::string text;
  const auto each_model = [&](const char* name, const char* type, const char* help, auto value_of) {
    text += family_heading(name, type, help);
    for (ServedModel* model : models)
      text += fmt::format("quern_{}{{model={}}} {}\n", name, label_value(model->name()), value_of(*model));
  };
  each_model("model_up", "gauge", "Whether the model is on its device.",
             [](ServedModel& model) { return model.state().engine ? 1 : 0; });
  each_model("device_losses_total", "counter", "Times that the model's device was lost.",
             [](ServedModel& model) { return model.state().losses; });
  each_model("slots", "gauge", "Replies that can run at once.",
             [](ServedModel& model) { return model.facts().slots; });
  each_model("queue_length", "gauge", "Replies that are running or waiting.",
             [](ServedModel& model) { return model.queue().length(); });
  each_model("queue_capacity", "gauge", "The length at which requests are refused.",
             [](ServedModel& model) { return model.queue().capacity(); });
  return text;
}

std::string batcher_families(const std::string& model, const quern_batcher_info& info) {
  std::string text;
  const auto add = [&](std::string_view name, const char* help, auto value) {
    text += family_heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("quern_{}{{model={}}} {}\n", name, label_value(model), value);
  };
  add("running_jobs", "Replies that have a slot.", info.running_jobs);
  add("waiting_jobs", "Replies that wait for one.", info.waiting_jobs);
  add("steps_total", "Runs of the language model.", info.steps);
  add("prompt_tokens_total", "Prompts' tokens that were evaluated.", info.prompt_tokens);
  add("cached_tokens_total", "Prompts' tokens that were found in the cache.", info.reused_tokens);
  add("generated_tokens_total", "Replies' tokens.", info.generated_tokens);
  add("busy_seconds_total", "Time spent in steps.", info.busy_seconds);
  return text;
}

}  // namespace

void Metrics::Histogram::add_time_since(Clock::time_point start) {
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  for (size_t index = 0; index < bounds.size(); ++index) within[index] += seconds <= bounds[index] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, const std::string& label) const {
  const std::string before_bound = label.empty() ? "" : label + ',';
  const std::string labels = label.empty() ? "" : '{' + label + '}';
  std::string lines;
  for (size_t index = 0; index < bounds.size(); ++index)
    lines +=
        fmt::format("quern_{}_bucket{{{}le=\"{}\"}} {}\n", name, before_bound, bounds[index], within[index]);
  return lines +
         fmt::format("quern_{0}_bucket{{{1}le=\"+Inf\"}} {3}\nquern_{0}_count{2} {3}\nquern_{0}_sum{2} {4}\n",
                     name, before_bound, labels, count, sum);
}

void Metrics::count_request(std::string_view endpoint, int status, Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  ++requests_[{std::string(endpoint), status}];
  if (status == 200) durations_[std::string(endpoint)].add_time_since(start);
}

void Metrics::count_first_token(Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  first_tokens_.add_time_since(start);
}

std::string Metrics::text(std::span<ServedModel* const> models) const {
  std::string lines = model_families(models);
  for (const ServedModel* model : models) {
    const std::shared_ptr<Engine> engine = model->state().engine;
    if (engine && engine->batcher) lines += batcher_families(model->name(), engine->batcher_info());
  }
  const std::lock_guard lock(mutex_);
  lines +=
      family_heading("requests_total", "counter", "Requests that have ended; 499 is a client that left.");
  for (const auto& [key, count] : requests_)
    lines += fmt::format("quern_requests_total{{endpoint=\"{}\",status=\"{}\"}} {}\n", key.first, key.second,
                         count);
  lines += family_heading("request_seconds", "histogram", "From a request's arrival to its successful end.");
  for (const auto& [endpoint, histogram] : durations_)
    lines += histogram.text("request_seconds", fmt::format("endpoint=\"{}\"", endpoint));
  lines += family_heading("first_token_seconds", "histogram", "From a request's arrival to its first token.");
  return lines + first_tokens_.text("first_token_seconds", "");
}

}  // namespace quern::server
