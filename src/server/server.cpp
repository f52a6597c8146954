#include "server/server.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "base/json_string.h"
#include "base/printable.h"
#include "server/guard.h"
#include "server/limits.h"
#include "server/page.h"
#include "server/visit.h"

namespace quern::server {
namespace {

struct Route {
  std::string_view path;
  Task task;
  Endpoint* endpoint;
};

constexpr Route routes[] = {{"/v1/chat/completions", Task::language, chat_endpoint},
                            {"/v1/completions", Task::language, completions_endpoint},
                            {"/v1/embeddings", Task::embedding, embeddings_endpoint},
                            {"/v1/audio/transcriptions", Task::speech, transcriptions_endpoint},
                            {"/v1/audio/translations", Task::speech, translations_endpoint}};

constexpr std::string_view models_path = "/v1/models";
constexpr std::string_view one_model_path = "/v1/models/";

Response wrong_method(const Request& request, const char* right) {
  Response response =
      ApiError(405, fmt::format("{} takes {}, not {}", printable(request.path), right, request.method))
          .response();
  response.headers.emplace_back("Allow", right);
  return response;
}

class Service {
 public:
  Service(const Listener& listener, std::span<ServedModel* const> models, const Settings& settings,
          const Log& log)
      : models_(models), settings_(settings), log_(log), guard_(listener, settings) {}

  Response answer(Request& request) {
    const auto start = Clock::now();
    const Route* found = std::ranges::find(routes, request.path, &Route::path);
    const Route* route = found != std::end(routes) ? found : nullptr;
    Response response;
    try {
      response = dispatch(request, route);
    } catch (...) {
      response = current_api_error().response();
    }
    if (response.status == 500) log_(fmt::format("warning: a request has failed: {}", response.body));
    response.headers.emplace_back("X-Content-Type-Options", "nosniff");
    guard_.share(request, response);
    const std::string_view endpoint = route != nullptr ? route->path : "other";
    if (!response.stream) {
      metrics_.count_request(endpoint, response.status, start);
      return response;
    }
    response.stream = [this, endpoint, start, stream = std::move(response.stream)](const Send& send) {
      const int status = stream(send);
      metrics_.count_request(endpoint, status, start);
      return status;
    };
    return response;
  }

  // Whether any request is still to be finished.
  bool drain() {
    int64_t left = 0;
    for (ServedModel* model : models_) {
      model->queue().close();
      left += model->queue().length();
    }
    if (!is_draining_.exchange(true) && left > 0)
      log_(fmt::format("stopping, once the {} replies that were asked for are done", left));
    return left > 0;
  }

 private:
  Response dispatch(Request& request, const Route* route) {
    guard_.check_site(request);
    if (request.method == "OPTIONS") return {.status = 204};
    const bool is_get = request.method == "GET" || request.method == "HEAD";
    if (request.path == "/health") return is_get ? health(request) : wrong_method(request, "GET");
    if (auto file = page_file(request.path)) return is_get ? std::move(*file) : wrong_method(request, "GET");

    guard_.check_key(request);
    if (route != nullptr)
      return request.method == "POST" ? run(request, *route) : wrong_method(request, "POST");
    if (request.path != "/metrics" && request.path != models_path &&
        !request.path.starts_with(one_model_path)) {
      throw ApiError(404,
                     fmt::format("there is nothing at {}: the API is under /v1", printable(request.path)), "",
                     "unknown_url");
    }
    if (!is_get) return wrong_method(request, "GET");
    if (request.path == "/metrics")
      return {metrics_.text(models_), "text/plain; version=0.0.4; charset=utf-8"};
    return request.path == models_path ? list_models()
                                       : find_model(request.path.substr(one_model_path.size()));
  }

  Response run(Request& request, const Route& route) {
    const auto model = std::ranges::find(models_, route.task, &ServedModel::task);
    if (model == models_.end()) {
      throw ApiError(
          404,
          fmt::format(
              "this server has no {} model: start it with one as {}", name_of(route.task),
              route.task == Task::language ? "MODEL" : fmt::format("--{}-model", name_of(route.task))),
          "model", "model_not_found");
    }
    const auto visit = std::make_shared<Visit>(request, **model, settings_, metrics_);
    try {
      return route.endpoint(visit);
    } catch (...) {
      return visit->explain_failure().response();
    }
  }

  // Anyone may ask, so the details, which can name other machines, need the key.
  Response health(const Request& request) const {
    const char* status = is_draining_ ? "draining" : "ok";
    bool is_well = !is_draining_;
    std::vector<std::string> details;
    for (const ServedModel* model : models_) {
      const ServedModel::State state = model->state();
      if (!state.engine && std::exchange(is_well, false)) status = "device_lost";
      details.push_back(fmt::format(R"({{"id":{},"device":{},"error":{}}})", json_string(model->name()),
                                    json_string(model->facts().device),
                                    state.engine ? "null" : json_string(state.failure)));
    }
    const std::string list =
        guard_.has_key(request) ? fmt::format(R"(,"models":[{}])", fmt::join(details, ",")) : "";
    return {.body = fmt::format(R"({{"status":"{}"{}}})", status, list), .status = is_well ? 200 : 503};
  }

  std::string describe(const ServedModel& model) const {
    const int64_t context = model.facts().context_tokens;
    return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"quern","task":"{}"{}}})",
                       json_string(model.name()), started_, name_of(model.task()),
                       context > 0 ? fmt::format(R"(,"context_length":{})", context) : "");
  }

  Response list_models() const {
    std::vector<std::string> items;
    items.reserve(models_.size());
    for (const ServedModel* model : models_) items.push_back(describe(*model));
    return {fmt::format(R"({{"object":"list","data":[{}]}})", fmt::join(items, ","))};
  }

  Response find_model(const std::string& name) const {
    for (const ServedModel* model : models_) {
      if (std::ranges::count(model->names(), name) > 0) return {describe(*model)};
    }
    throw ApiError(404, fmt::format("there is no model \"{}\": /v1/models lists them", printable(name)),
                   "model", "model_not_found");
  }

  std::span<ServedModel* const> models_;
  const Settings& settings_;
  const Log& log_;
  Guard guard_;
  Metrics metrics_;
  int64_t started_ = std::time(nullptr);
  std::atomic<bool> is_draining_ = false;
};

}  // namespace

void serve(const Listener& listener, std::span<ServedModel* const> models, const Settings& settings,
           const Log& log, const std::function<bool()>& should_stop) {
  size_t queued = 0;
  for (ServedModel* model : models) queued += model->queue().capacity();
  const size_t most = allow_connections(queued + spare_connections);
  if (most <= queued) {
    log(fmt::format(
        "warning: the limit on open files leaves room for only {} connections: raise it with ulimit -n",
        most));
  }
  Service service(listener, models, settings, log);
  listener.start();
  log(fmt::format("listening on {}", listener.url()));
  accept_clients(
      listener, most, [&](Request& request) { return service.answer(request); },
      [&] { return !should_stop() || service.drain(); });
}

}  // namespace quern::server
