// Lends a registry's devices to other machines.
#pragma once

#include "runtime/registry.h"

namespace quern {

// As quern_worker_options.
struct WorkerOptions {
  std::string devices;
  int threads = 0;
  int64_t client_memory = 0;
  int64_t cache_bytes = 0;  // 0: no cache
  std::string address, token, certificate, private_key;
  bool insecure = false;
  std::function<void(const std::string& devices)> on_ready;
};

// Until the reporter cancels.
void serve_devices(const Registry& registry, const WorkerOptions& options, const Reporter& reporter);

// The first process's hold on the others that were started with it.
class Cluster {
 public:
  // Every other process serves until that lets go, and gets null.
  static std::unique_ptr<Cluster> join(const Registry& registry, const WorkerOptions& options,
                                       const Reporter& reporter);
  ~Cluster() { plugin_->transport->leave(); }

  const std::string& devices() const { return devices_; }

 private:
  explicit Cluster(std::shared_ptr<const Plugin> plugin) : plugin_(std::move(plugin)) {}

  std::shared_ptr<const Plugin> plugin_;
  std::string devices_;
};

}  // namespace quern
