#include "runtime/device.h"

#include <cstring>

#include "base/error.h"
#include "ir/plugin_graph.h"

namespace quern {

bool names_start_of(std::string_view name, std::string_view dotted) {
  return dotted.starts_with(name) && (dotted.size() == name.size() || dotted[name.size()] == '.');
}

namespace {

quern_plugin_device* open_handle(const DeviceInfo& info, std::span<const quern_plugin_option> options) {
  quern_plugin_device* opened = nullptr;
  info.plugin->call(&quern_plugin::open_device, info.plugin->table->backend, info.index, options.data(),
                    options.size(), &opened);
  return opened;
}

}  // namespace

Device::Device(const DeviceInfo& info, std::span<const quern_plugin_option> options)
    : Device(info, open_handle(info, options)) {}

Device::Device(DeviceInfo info, quern_plugin_device* opened) : info_(std::move(info)) {
  handle_.reset(opened, [owner = info_.plugin](quern_plugin_device* device) {
    if (owner->table->close_device != nullptr) owner->table->close_device(device);
  });
  const quern_plugin_kernel* rows = nullptr;
  switched_off_.resize(plugin().table->list_kernels(opened, &rows));
  kernels_ = {rows, switched_off_.size()};
  has_own_memory_ = free_memory().has_value();
}

std::optional<int64_t> Device::free_memory() const {
  int64_t bytes = -1;
  plugin().call(&quern_plugin::free_memory, handle(), &bytes);
  return bytes < 0 ? std::nullopt : std::optional(bytes);
}

bool Device::switch_off(std::string_view name) {
  bool found = false;
  for (size_t row = 0; row < kernels_.size(); ++row) {
    if (!names_start_of(name, kernels_[row].name)) continue;
    switched_off_[row] = 1;
    found = true;
  }
  return found;
}

int32_t Device::kernel_for(const ir::Op& op) const {
  const std::string name = full_name_of(op);
  for (int32_t row = 0; row < std::ssize(kernels_); ++row) {
    const quern_plugin_kernel& kernel = kernels_[row];
    const bool usable = switched_off_[row] == 0 && kernel.unavailable == nullptr;
    if (usable && kernel.role == QUERN_ROLE_KERNEL && names_start_of(kernel.op, name)) return row;
  }
  return -1;
}

std::vector<Refusal> Device::check(const ir::Graph& graph) const {
  std::vector<Refusal> refusals;
  if (plugin().table->check == nullptr) {
    for (ir::Id id = 0; id < graph.size(); ++id) {
      if (graph[id].as<ir::Input>() != nullptr || kernel_for(graph[id].op) >= 0) continue;
      refusals.push_back(
          {id, fmt::format("it has no kernel for {} that is switched on", full_name_of(graph[id].op))});
    }
    return refusals;
  }
  const quern_plugin_on_refusal note = [](void* user, int32_t node, const char* reason) {
    static_cast<std::vector<Refusal>*>(user)->push_back({node, reason});
  };
  plugin().call(&quern_plugin::check, handle(), PluginGraph(graph, switched_off_).view(), note, &refusals);
  for (const Refusal& refusal : refusals) {
    if (refusal.node < 0 || refusal.node >= graph.size()) {
      fail(Code::device, "device {} refuses a node that the graph does not have", info_.name);
    }
  }
  return refusals;
}

}  // namespace quern
