// What all of a worker's clients share.
#pragma once

#include <memory>
#include <set>

#include "backends/remote/weight_cache.h"
#include "base/transport_abi.h"

namespace quern::remote {

// Any thread may use it. It must outlive its accounts.
class Worker {
 public:
  static constexpr int64_t most_clients = 64;

  explicit Worker(const WorkerSettings& given);

  // A client's share of the memory.
  class Account {
   public:
    explicit Account(Worker& worker);  // fails if there are too many
    Account(const Account&) = delete;
    Account& operator=(const Account&) = delete;
    ~Account();

    int64_t left() const;
    // The bytes count until the result goes.
    std::shared_ptr<void> charge(int64_t bytes, std::string_view purpose);

    const WeightCache::Clock::time_point opened = WeightCache::Clock::now();

   private:
    Worker& worker_;
    int64_t used_ = 0;
  };

  // Puts a piece of weights in the cache, or warns that it cannot.
  void keep(std::string_view digest, std::string_view bytes, const Account& sender);
  // Passes warnings on, and asks whether to go on. For the thread that serves.
  bool keeps_serving();

  const WorkerSettings& settings;
  std::optional<WeightCache> cache;

 private:
  // Each different one reaches the operator once.
  void warn(const std::string& message);

  int64_t capacity_;
  mutable std::recursive_mutex mutex_;
  int64_t clients_ = 0;
  int64_t used_ = 0;
  bool has_lost_a_client_ = false;  // since keeps_serving() was last called
  std::set<std::string> warned_;
  std::vector<std::string> warnings_;
};

}  // namespace quern::remote
