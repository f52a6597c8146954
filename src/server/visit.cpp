#include "server/visit.h"

#include <algorithm>

#include "base/printable.h"
#include "server/limits.h"

namespace quern::server {
namespace {

ApiError device_lost(const ServedModel& model, std::string_view failure) {
  return {503, fmt::format("{} has lost its device, and is being loaded again: {}", model.name(), failure),
          "", "device_lost"};
}

std::shared_ptr<Engine> engine_of(const ServedModel& model) {
  ServedModel::State state = model.state();
  if (!state.engine) throw device_lost(model, state.failure);
  return std::move(state.engine);
}

}  // namespace

Visit::Visit(Request& given_request, ServedModel& given_model, const Settings& given_settings,
             Metrics& metrics)
    : request(given_request),
      model(given_model),
      settings(given_settings),
      place(model.queue()),
      metrics_(metrics),
      reporter_{.size = sizeof reporter_, .user = this} {
  engine_of(model);  // a refusal need not wait for the body
  reporter_.on_warning = [](void* self, const char* message) {
    static_cast<Visit*>(self)->warnings.emplace_back(message);
  };
  reporter_.on_progress = [](void* self, const char*, uint64_t done, uint64_t total) {
    return static_cast<Visit*>(self)->may_go_on(done, total) ? 1 : 0;
  };
}

std::string Visit::read_body() {
  std::string body = request.read_body(most_json_bytes);
  engine = engine_of(model);
  return body;
}

std::vector<FormField> Visit::read_form() {
  std::vector<FormField> fields = request.read_form(most_form_bytes);
  engine = engine_of(model);
  return fields;
}

void Visit::check_name(const std::optional<std::string>& name) const {
  if (!name || name->empty() || !settings.checks_names || std::ranges::count(model.names(), *name) > 0)
    return;
  throw ApiError(
      404,
      fmt::format("the {} model here is \"{}\", not \"{}\": ask for that, or start the server with "
                  "--alias",
                  name_of(model.task()), model.name(), printable(*name)),
      "model", "model_not_found");
}

void Visit::check() {
  if (engine->is_lost) throw device_lost(model, model.state().failure);
  // Looking at the socket is a system call, which a fast model would make for each token.
  const auto now = Clock::now();
  if (now < next_look_) return;
  next_look_ = now + std::chrono::milliseconds(10);
  if (request.has_client_left()) throw ApiError(client_left, "the client has closed its connection");
}

bool Visit::may_go_on(uint64_t done, uint64_t total) noexcept {
  try {
    check();
    if (on_progress) on_progress(done, total);
    return true;
  } catch (...) {
    cancelled_by_ = std::current_exception();
    return false;
  }
}

ApiError Visit::explain_failure() {
  try {
    std::rethrow_exception(cancelled_by_ ? cancelled_by_ : std::current_exception());
  } catch (const Error& error) {
    if (error.code() != Code::network && error.code() != Code::device) return current_api_error();
    if (engine) model.lose(*engine, error.what());
    return device_lost(model, error.what());
  } catch (...) {
    return current_api_error();
  }
}

}  // namespace quern::server
