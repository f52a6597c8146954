// The host's side of the plugin ABI: handles that own their plugin objects and throw its errors.
#pragma once

#include <quern/plugin.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/plugin_call.h"
#include "base/shared_library.h"
#include "base/transport_abi.h"
#include "ir/graph.h"

namespace quern {

struct Plugin {
  SharedLibrary library;
  const quern_plugin* table = nullptr;
  const Transport* transport = nullptr;  // if it reaches other machines

  // Calls a table entry whose last argument is the error, if the plugin has it.
  template <class Function, class... Args>
  void call(Function quern_plugin::* entry, Args... args) const {
    call_plugin(table->*entry, args...);
  }
};

struct DeviceInfo {
  std::string name;
  std::string description;
  std::string variant;
  int rank = 0;
  std::shared_ptr<const Plugin> plugin;
  uint32_t index = 0;  // among its plugin's devices
  bool is_remote = false;
  int offered = 1;  // by its worker

  bool is_gpu() const { return rank >= QUERN_RANK_GPU; }
};

struct Refusal {
  ir::Id node;
  std::string reason;
};

// An open device, and the rows of its kernel table that are switched off. Copies share the device.
class Device {
 public:
  Device(const DeviceInfo& info, std::span<const quern_plugin_option> options);
  // It takes over one that is open.
  Device(DeviceInfo info, quern_plugin_device* opened);

  const DeviceInfo& info() const { return info_; }
  const Plugin& plugin() const { return *info_.plugin; }
  quern_plugin_device* handle() const { return handle_.get(); }

  // In bytes, now; none if the device works in the host's memory.
  std::optional<int64_t> free_memory() const;
  bool has_own_memory() const { return has_own_memory_; }

  std::span<const quern_plugin_kernel> kernels() const { return kernels_; }
  std::span<const uint8_t> switched_off() const { return switched_off_; }
  // A row's name, or its start up to a dot. False if that names no row.
  bool switch_off(std::string_view name);
  // The first usable row that computes this op, or -1.
  int32_t kernel_for(const ir::Op& op) const;

  // The nodes that this device has no kernel for.
  std::vector<Refusal> check(const ir::Graph& graph) const;

 private:
  DeviceInfo info_;
  std::shared_ptr<quern_plugin_device> handle_;
  std::span<const quern_plugin_kernel> kernels_;
  std::vector<uint8_t> switched_off_;
  bool has_own_memory_ = false;
};

// Is `name` the whole of `dotted`, or its start up to a dot?
bool names_start_of(std::string_view name, std::string_view dotted);

}  // namespace quern
