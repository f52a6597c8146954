// Finds plugins, and opens their devices. Nothing else in the library touches a plugin file.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/reporter.h"
#include "runtime/target.h"

namespace quern {

// The interpreter that says what each op means.
inline constexpr std::string_view reference_device = "reference";

// Plugins that are part of the program, by the names that their files would have.
using LinkedPlugins = std::map<Path, decltype(&quern_plugin_entry)>;
// This build's. The browser's has its own definition.
LinkedPlugins linked_plugins();

struct RuntimeOptions {
  std::vector<Path> backend_path;  // empty: the folder beside the library
  std::string cpu_variant;         // empty: the best that this machine runs
  bool cpu_repack = true;
  std::string disable;  // kernels, fusions and layouts to switch off, with commas between them
  DepthwiseForm depthwise = DepthwiseForm::best;
  std::shared_ptr<Profile> profile;
  std::string vulkan_tier, webgpu_tier;  // the highest to use; empty: the device's best
  LinkedPlugins linked_plugins;          // with any, no folder is searched
  Path cache_folder;                     // for what plugins keep between runs; empty: they keep nothing

  std::string remote_token, remote_ca;
  bool remote_insecure = false;

  // From the variables that docs/command-line.md lists.
  static RuntimeOptions from_environment();
};

// Folders separated as in PATH.
std::vector<Path> split_search_path(std::string_view list);

// "direct", "im2col", or empty for the best.
DepthwiseForm depthwise_form_named(std::string_view name);

struct PluginReport {
  Path path;
  bool loaded = false;
  std::string reason;
};

// Any thread may use it. Devices keep their plugin loaded, so they may outlive the registry.
class Registry {
 public:
  // A plugin that cannot be used is a line in plugins() and, if it is broken, a warning; never a failure.
  // One that waits until it is wanted gives its reason to whoever names it, in place of the warning.
  Registry(RuntimeOptions options, const Reporter& reporter) : Registry(std::move(options), reporter, "") {}

  std::span<const PluginReport> plugins() const { return with(every_plugin).plugins_; }
  std::span<const DeviceInfo> devices() const { return with(every_plugin).devices_; }  // best first

  // The named devices, with commas between them, or for no name the best real device. After them come the CPU
  // and the reference, for what those cannot run. `disable` applies to the named devices alone. With no name,
  // the best device's plugin supplies the spare GPUs, and no GPU is opened to be given no layers.
  Target open(std::string_view names, const GpuOptions& gpu = {}) const;
  // Fails as open() would. A GPU is slow to open, so it then stays open for the next who asks for it.
  void check(std::string_view names) const;
  // One device, with nothing switched off.
  Device open_device(std::string_view name) const;
  // The plugin "remote" or "mpi". Their libraries are slow to load, so they wait for this.
  std::shared_ptr<const Plugin> transport(std::string_view kind) const;
  const RuntimeOptions& options() const { return options_; }

 private:
  static constexpr std::string_view every_plugin = "*";

  // Once a GPU has been found, our other plugins for GPUs wait until they are `wanted`: each takes a tenth of
  // a second to list its devices.
  Registry(RuntimeOptions options, const Reporter& reporter, std::string_view wanted);
  // This, or if that plugin is waiting, a registry that has loaded it.
  const Registry& with(std::string_view plugin) const;

  std::string_view best_name(const GpuOptions& gpu) const;
  Device open_remote(std::string_view name) const;
  void add_spare_gpus(Target& target) const;
  void load_cpu_variant(std::vector<Path> files, const Reporter& reporter);
  bool load(const Path& file, std::string reason, const Reporter& reporter);

  RuntimeOptions options_;
  std::vector<PluginReport> plugins_;
  std::vector<DeviceInfo> devices_;
  std::set<std::string, std::less<>> waiting_;

  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<const Registry>> fuller_;  // by the plugin that was wanted
  mutable std::map<std::string, Device> checked_gpus_;
};

}  // namespace quern
