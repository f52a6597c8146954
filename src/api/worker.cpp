#include <quern/worker.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "runtime/worker.h"

using namespace quern;
using namespace quern::api;

struct quern_cluster {
  std::unique_ptr<Cluster> cluster;
};

QUERN_ENDS_WITH(quern_worker_options, on_ready);

namespace {

WorkerOptions worker_options(const quern_worker_options& given) {
  constexpr int64_t usual_cache_bytes = int64_t{32} << 30;
  check_flags(given.flags, QUERN_WORKER_INSECURE | QUERN_WORKER_NO_CACHE);
  if (given.client_memory < 0 || given.cache_bytes < 0)
    fail(Code::invalid_argument,
         "client_memory or cache_bytes is negative: give bytes, or 0 for the default");
  WorkerOptions options = {.devices = std::string(or_empty(given.device)),
                           .threads = given.threads,
                           .client_memory = given.client_memory,
                           .cache_bytes = given.cache_bytes > 0 ? given.cache_bytes : usual_cache_bytes,
                           .address = given.address != nullptr ? given.address : "127.0.0.1:0",
                           .token = std::string(or_empty(given.token)),
                           .certificate = std::string(or_empty(given.certificate)),
                           .private_key = std::string(or_empty(given.private_key)),
                           .insecure = (given.flags & QUERN_WORKER_INSECURE) != 0};
  if ((given.flags & QUERN_WORKER_NO_CACHE) != 0) options.cache_bytes = 0;
  if (given.on_ready != nullptr)
    options.on_ready = [given](const std::string& devices) { given.on_ready(given.user, devices.c_str()); };
  return options;
}

}  // namespace

quern_status quern_worker_serve(const quern_runtime* runtime, const quern_worker_options* options,
                                quern_error** error) {
  return guarded(error, [&] {
    const auto given = read_struct(options, "options");
    serve_devices(required(runtime, "runtime")->registry, worker_options(given),
                  reporter_from(given.reporter));
  });
}

quern_status quern_cluster_join(const quern_runtime* runtime, const quern_worker_options* options,
                                quern_cluster** cluster, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(cluster, "cluster");
    const auto given = read_struct(options, "options");
    auto joined = Cluster::join(required(runtime, "runtime")->registry, worker_options(given),
                                reporter_from(given.reporter));
    if (joined) result = new quern_cluster{std::move(joined)};
  });
}

const char* quern_cluster_devices(const quern_cluster* cluster) {
  return cluster == nullptr ? "" : cluster->cluster->devices().c_str();
}

void quern_cluster_free(quern_cluster* cluster) { delete cluster; }
