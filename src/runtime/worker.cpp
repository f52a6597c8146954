#include "runtime/worker.h"

#include "base/resources.h"

namespace quern {
namespace {

std::vector<Device> devices_to_offer(const Registry& registry, const std::string& names) {
  const Target target = registry.open(names);
  std::vector devices(target.devices.begin(), target.devices.begin() + static_cast<ptrdiff_t>(target.named));
  for (const auto& open : target.spare_gpus) devices.push_back(open());
  for (const Device& device : devices) {
    const quern_plugin& table = *device.plugin().table;
    if (table.check == nullptr || table.list_steps == nullptr || table.describe_memory == nullptr ||
        table.describe_weight == nullptr || table.load_weight == nullptr || table.read_profile == nullptr) {
      fail(Code::unsupported, "a worker cannot offer {}, which does not say what it will run and allocate",
           device.info().name);
    }
  }
  return devices;
}

void serve_through(const Transport& transport, const Registry& registry, const WorkerOptions& options,
                   const Reporter& reporter) {
  struct Host {
    const WorkerOptions& options;
    const Reporter& reporter;
    std::vector<Device> devices;
  } host = {options, reporter, devices_to_offer(registry, options.devices)};
  std::vector<OfferedDevice> offered;
  for (const Device& device : host.devices) {
    const DeviceInfo& info = device.info();
    offered.push_back({device.plugin().table,
                       device.handle(),
                       {info.name.c_str(), info.description.c_str(), info.variant.c_str(), info.rank}});
  }
  const std::string cache = options.cache_bytes > 0 ? to_utf8(registry.options().cache_folder) : "";
  if (options.cache_bytes > 0 && cache.empty())
    reporter.warn(
        "there is no folder for the weights' cache, so they will be sent each time: set QUERN_CACHE");
  const WorkerSettings settings = {
      .devices = offered.data(),
      .device_count = offered.size(),
      .threads = resolve_thread_count(options.threads),
      .client_memory = options.client_memory,
      .cache_folder = cache.c_str(),
      .cache_bytes = options.cache_bytes,
      .address = options.address.c_str(),
      .token = options.token.c_str(),
      .certificate = options.certificate.c_str(),
      .private_key = options.private_key.c_str(),
      .insecure = options.insecure,
      .user = &host,
      .on_ready =
          [](void* user, const char* name) {
            const Host& own = *static_cast<Host*>(user);
            std::string names = name;
            for (size_t index = 1; index < own.devices.size(); ++index)
              names += fmt::format(",{}/{}", name, index);
            if (own.options.on_ready) own.options.on_ready(names);
          },
      .on_warning = [](void* user, const char* message) { static_cast<Host*>(user)->reporter.warn(message); },
      .keeps_serving =
          [](void* user, int64_t clients) {
            const auto& ask = static_cast<Host*>(user)->reporter.on_progress;
            return !ask || ask("serving", clients, 0);
          }};
  call_plugin(transport.serve, &settings);
}

}  // namespace

void serve_devices(const Registry& registry, const WorkerOptions& options, const Reporter& reporter) {
  serve_through(*registry.transport("remote")->transport, registry, options, reporter);
}

std::unique_ptr<Cluster> Cluster::join(const Registry& registry, const WorkerOptions& options,
                                       const Reporter& reporter) {
  auto plugin = registry.transport("mpi");
  int32_t rank = 0;
  int32_t ranks = 0;
  call_plugin(plugin->transport->join, &rank, &ranks);
  if (rank > 0) {
    serve_through(*plugin->transport, registry, options, reporter);
    return nullptr;
  }
  std::unique_ptr<Cluster> cluster(new Cluster(std::move(plugin)));
  std::string& names = cluster->devices_;
  for (const Device& device : devices_to_offer(registry, options.devices)) names += device.info().name + ",";
  for (rank = 1; rank < ranks; ++rank) names += fmt::format("mpi:{},", rank);
  names.pop_back();
  return cluster;
}

}  // namespace quern
