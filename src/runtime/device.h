// The host's side of the plugin ABI: handles that own their plugin objects and throw its errors.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/shared_library.h"
#include "ir/graph.h"
#include "plugin/abi.h"

namespace quern {

struct Plugin {
  SharedLibrary library;
  const quern_plugin* table = nullptr;

  // Calls a table entry whose last argument is the error.
  template <class Function, class... Args>
  void call(Function quern_plugin::* entry, Args... args) const {
    quern_plugin_error error;
    error.message[0] = '\0';
    const int32_t status = (table->*entry)(args..., &error);
    if (status != 0) throw_error(status, error);
  }

  [[noreturn]] static void throw_error(int32_t status, const quern_plugin_error& error);
};

struct DeviceInfo {
  std::string name;
  std::string description;
  std::string variant;
  int rank = 0;  // a quern_device_rank
  std::shared_ptr<const Plugin> plugin;
  uint32_t index = 0;  // among its plugin's devices
};

class Device {
 public:
  struct Refusal {
    ir::Id node;
    std::string reason;
  };

  Device(DeviceInfo info, std::span<const quern_plugin_option> options);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceInfo& info() const { return info_; }
  const Plugin& plugin() const { return *info_.plugin; }
  quern_plugin_device* handle() const { return handle_; }

  // The nodes that this device has no kernel for.
  std::vector<Refusal> check(const ir::Graph& graph) const;

 private:
  DeviceInfo info_;
  quern_plugin_device* handle_ = nullptr;
};

}  // namespace quern
