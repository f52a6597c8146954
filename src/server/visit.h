// One request's use of a model.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api_error.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/served_model.h"

namespace quern::server {

// It holds a place in the model's queue, and keeps the model loaded. For one thread.
class Visit {
 public:
  // Refuses if the queue is full or closed, or the device is lost.
  Visit(Request& given_request, ServedModel& given_model, const Settings& given_settings, Metrics& metrics);

  // Each then takes the engine. Held during a slow upload, that would keep a lost model from being loaded
  // again.
  std::string read_body();
  std::vector<FormField> read_form();

  // Of the request's field `model`, which may be left out.
  void check_name(const std::optional<std::string>& name) const;
  // Throws once there is no point in going on: the client has left, or the device is lost.
  void check();
  // Makes that check for the library, which the failure then cancels.
  const quern_reporter* reporter() const { return &reporter_; }
  // What went wrong, from inside a catch block. A device's failure takes the model out of service.
  ApiError explain_failure();
  void count_first_token() { metrics_.count_first_token(start_); }

  Request& request;
  ServedModel& model;
  const Settings& settings;
  Queue::Place place;
  std::shared_ptr<Engine> engine;
  // Also called with the library's progress. It may throw.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  std::vector<std::string> warnings;  // the library's

 private:
  bool may_go_on(uint64_t done, uint64_t total) noexcept;

  Metrics& metrics_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_look_;
  quern_reporter reporter_;
  std::exception_ptr cancelled_by_;
};

// Each reads the request's body, and throws what it cannot answer. A stream keeps the visit.
using Endpoint = Response(const std::shared_ptr<Visit>& visit);
Endpoint chat_endpoint;
Endpoint completions_endpoint;
Endpoint embeddings_endpoint;
Endpoint transcriptions_endpoint;
Endpoint translations_endpoint;

}  // namespace quern::server
