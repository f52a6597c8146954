// What a backend implements in C++. plugin_table() puts it behind the C ABI of quern/plugin.h, whose rules on
// lifetimes and threads hold here. Graphs, bounds, sizes, indices and row ranges are checked before they
// arrive.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/kit/kernel_table.h"
#include "base/reporter.h"
#include "ir/graph.h"

namespace quern::kit {

struct Run {
  ir::Sizes sizes;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;  // on a device with its own memory, null for one that is not wanted
};

class Instance {
 public:
  virtual ~Instance() = default;
  virtual void submit(const Run& run) = 0;
  // True when the run is done. A backend that finishes inside submit() keeps this one.
  virtual bool poll(bool /*wait*/) { return true; }
  // Of the last run, if the instance was made to profile.
  virtual std::span<const quern_plugin_event> events() { return {}; }
};

struct InstanceConfig {
  ir::Sizes bounds;
  int threads = 1;
  bool profiled = false;
  bool guarded = false;
  bool borrows = false;        // as QUERN_INSTANCE_BORROWS says
  Instance* lender = nullptr;  // of this backend's own class
};

struct StepInfo {
  ir::Id node = ir::no_value;
  std::vector<KernelId> kernels;
};

class Program {
 public:
  virtual ~Program() = default;
  virtual std::span<const StepInfo> steps() const { return {}; }
  virtual quern_plugin_weight_info describe_weight(size_t weight) const = 0;
  virtual quern_plugin_memory describe_memory(const InstanceConfig& config) const = 0;
  virtual void reserve_weights() {}
  virtual void load_weight(size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) = 0;
  virtual std::unique_ptr<Instance> instantiate(const InstanceConfig& config) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const KernelTable& kernels() const = 0;
  // Why the node cannot run here; empty if it can.
  virtual std::string refusal(const ir::Graph& graph, ir::Id node, const Switches& switches) const = 0;
  // No node is refused. The graph outlives the program, and the switches do not.
  virtual std::unique_ptr<Program> compile(const ir::Graph& graph, const Switches& switches,
                                           const Reporter& reporter) const = 0;
  // In bytes, now. A device that works in the host's memory keeps this one.
  virtual std::optional<int64_t> free_memory() const { return std::nullopt; }
};

using Options = std::map<std::string, std::string, std::less<>>;

// Empty if it is absent.
inline std::string option(const Options& options, std::string_view key) {
  const auto found = options.find(key);
  return found == options.end() ? "" : found->second;
}

struct DeviceEntry {
  std::string name;
  std::string description;
  std::string variant;
  int32_t rank;
  std::function<std::unique_ptr<Device>(const Options&)> open;
};

// A backend is the function that lists its devices.
struct Backend {
  std::vector<DeviceEntry> (*devices)();
};

// The backend must outlive the table.
quern_plugin plugin_table(const Backend& backend);

}  // namespace quern::kit
