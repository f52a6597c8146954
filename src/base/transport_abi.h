// What a plugin that reaches other machines exports besides its table. It is private to quern's own builds.
#pragma once

#include <quern/plugin.h>

namespace quern {

inline constexpr uint32_t transport_abi_version = 1;
inline constexpr const char* transport_entry_name = "quern_transport_entry";

struct OfferedDevice {
  const quern_plugin* table;
  quern_plugin_device* handle;
  quern_plugin_device_info info;
};

// A string that is not wanted is empty. The callbacks run on the thread that serves.
struct WorkerSettings {
  const OfferedDevice* devices;
  size_t device_count;
  int32_t threads;
  int64_t client_memory;  // 0: all there is
  const char* cache_folder;
  int64_t cache_bytes;
  const char* address;
  const char* token;
  const char* certificate;
  const char* private_key;
  bool insecure;
  void* user;
  void (*on_ready)(void* user, const char* name);
  void (*on_warning)(void* user, const char* message);
  bool (*keeps_serving)(void* user, int64_t clients);
};

struct Connected {
  quern_plugin_device* device;    // for the plugin's table
  quern_plugin_device_info info;  // whose strings live as long as that
  int32_t offered;                // how many devices its worker has
};

struct Transport {
  uint32_t abi_version;
  // `name` is a worker's, such as "remote:host:7000", and may end in "/N" for a device but its first.
  int32_t (*connect)(const char* name, const quern_plugin_option* options, size_t option_count,
                     Connected* connected, quern_plugin_error* error);
  int32_t (*serve)(const WorkerSettings* settings, quern_plugin_error* error);
  // Only for a cluster. Rank 0 leaves, which ends the others' service.
  int32_t (*join)(int32_t* rank, int32_t* ranks, quern_plugin_error* error);
  void (*leave)();
};

}  // namespace quern

extern "C" __attribute__((visibility("default"))) const quern::Transport* quern_transport_entry();
