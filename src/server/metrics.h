// Counts of requests and of the models' work, in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "server/served_model.h"
#include "server/socket.h"

namespace quern::server {

// Any thread may use it.
class Metrics {
 public:
  // `endpoint` is one of a fixed few, never a client's text.
  void count_request(std::string_view endpoint, int status, Clock::time_point start);
  void count_first_token(Clock::time_point start);

  std::string text(std::span<ServedModel* const> models) const;

 private:
  struct Histogram {
    static constexpr std::array bounds = {0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                          1.0,  2.5,   5.0,  10.0, 30.0, 120.0};
    std::array<int64_t, bounds.size()> within{};
    int64_t count = 0;
    double sum = 0;

    void add_time_since(Clock::time_point start);
    std::string text(std::string_view name, const std::string& label) const;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> requests_;
  std::map<std::string, Histogram> durations_;
  Histogram first_tokens_;
};

}  // namespace quern::server
