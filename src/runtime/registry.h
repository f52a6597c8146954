// Finds plugins, and opens their devices. Nothing else in the library touches a plugin file.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/reporter.h"
#include "runtime/device.h"

namespace quern {

struct RuntimeOptions {
  std::vector<Path> backend_path;  // empty: the folder beside the library
  std::string cpu_variant;         // empty: the best that this machine runs
  bool cpu_repack = true;

  // QUERN_BACKEND_PATH, QUERN_CPU_VARIANT and QUERN_CPU_REPACK.
  static RuntimeOptions from_environment();
};

// Folders separated as in PATH.
std::vector<Path> split_search_path(std::string_view list);

struct PluginReport {
  Path path;
  bool loaded = false;
  std::string reason;
};

// Immutable. Devices keep their plugin loaded, so they may outlive the registry.
class Registry {
 public:
  // A plugin that cannot be used is a line in plugins() and, if it is broken, a warning; never a failure.
  Registry(RuntimeOptions options, const Reporter& reporter);

  std::span<const PluginReport> plugins() const { return plugins_; }
  std::span<const DeviceInfo> devices() const { return devices_; }  // best first

  // An empty name picks the best real device.
  std::shared_ptr<Device> open(std::string_view name) const;

 private:
  void load_cpu_variant(std::vector<Path> files, const Reporter& reporter);
  bool load(const Path& file, std::string reason, const Reporter& reporter);

  RuntimeOptions options_;
  std::vector<PluginReport> plugins_;
  std::vector<DeviceInfo> devices_;
};

}  // namespace quern
