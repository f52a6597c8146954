#include "backends/remote/worker.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/byte_size.h"
#include "base/plugin_call.h"
#include "base/resources.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace quern::remote {

Worker::Worker(const WorkerSettings& given) : settings(given), capacity_(memory_limit()) {
  if (*given.cache_folder != '\0') cache.emplace(path_from_utf8(given.cache_folder), given.cache_bytes);
  for (const OfferedDevice& device : std::span(given.devices, given.device_count)) {
    int64_t free = -1;
    call_plugin(device.table->free_memory, device.handle, &free);
    if (free > 0 && free != INT64_MAX) capacity_ += free;
  }
}

void Worker::keep(std::string_view digest, std::string_view bytes, const Account& sender) try {
  if (!cache || cache->keep(digest, bytes, sender.opened)) return;
  warn(fmt::format(
      "the weights pass their cache's {}, so some will be sent again next time: raise --cache-size",
      byte_size(static_cast<double>(settings.cache_bytes))));
} catch (const Error&) {
  warn(fmt::format("cannot write to the weights' cache in {}, so they will be sent again next time",
                   settings.cache_folder));
}

void Worker::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (warned_.insert(message).second) warnings_.push_back(message);
}

bool Worker::keeps_serving() {
  std::unique_lock lock(mutex_);
  const int64_t clients = clients_;
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
#ifdef __GLIBC__
  // Or the room for a client's largest messages would stay resident.
  if (std::exchange(has_lost_a_client_, false)) malloc_trim(0);
#endif
  lock.unlock();
  for (const std::string& warning : warnings) settings.on_warning(settings.user, warning.c_str());
  return settings.keeps_serving(settings.user, clients);
}

Worker::Account::Account(Worker& worker) : worker_(worker) {
  const std::lock_guard lock(worker.mutex_);
  if (worker.clients_ == most_clients)
    fail(Code::network, "it has {} clients already: try later", most_clients);
  ++worker.clients_;
}

Worker::Account::~Account() {
  const std::lock_guard lock(worker_.mutex_);
  --worker_.clients_;
  worker_.has_lost_a_client_ = true;
}

int64_t Worker::Account::left() const {
  const std::lock_guard lock(worker_.mutex_);
  const int64_t allowed = worker_.settings.client_memory;
  return std::min(worker_.capacity_ - worker_.used_, allowed > 0 ? allowed - used_ : INT64_MAX);
}

std::shared_ptr<void> Worker::Account::charge(int64_t bytes, std::string_view purpose) {
  const std::lock_guard whole(worker_.mutex_);
  if (const int64_t most = std::max<int64_t>(left(), 0); bytes < 0 || bytes > most) {
    fail(Code::out_of_memory,
         "{} would take {}, and this client has {} left: add a worker, use a smaller context or batch, or "
         "raise its --client-memory",
         purpose, byte_size(static_cast<double>(bytes)), byte_size(static_cast<double>(most)));
  }
  const auto add = [this](int64_t change) {
    const std::lock_guard lock(worker_.mutex_);
    used_ += change;
    worker_.used_ += change;
  };
  add(bytes);
  return {nullptr, [=](void*) { add(-bytes); }};
}

}  // namespace quern::remote
