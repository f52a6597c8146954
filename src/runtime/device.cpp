#include "runtime/device.h"

#include <cstring>

#include "base/error.h"
#include "ir/serialise.h"

namespace quern {

void Plugin::throw_error(int32_t status, const quern_plugin_error& error) {
  const bool known = status > 0 && status <= static_cast<int32_t>(Code::internal);
  throw Error(known ? static_cast<Code>(status) : Code::device,
              {error.message, strnlen(error.message, sizeof error.message)});
}

Device::Device(DeviceInfo info, std::span<const quern_plugin_option> options) : info_(std::move(info)) {
  plugin().call(&quern_plugin::open_device, plugin().table->backend, info_.index, options.data(),
                options.size(), &handle_);
}

Device::~Device() { plugin().table->close_device(handle_); }

std::vector<Device::Refusal> Device::check(const ir::Graph& graph) const {
  const std::vector<uint8_t> bytes = serialise(graph);
  std::vector<Refusal> refusals;
  const quern_plugin_on_refusal note = [](void* user, int32_t node, const char* reason) {
    static_cast<std::vector<Refusal>*>(user)->push_back({node, reason});
  };
  plugin().call(&quern_plugin::check, handle_, bytes.data(), bytes.size(), note, &refusals);
  for (const Refusal& refusal : refusals) {
    if (refusal.node < 0 || refusal.node >= graph.size()) {
      fail(Code::device, "device {} refuses a node that the graph does not have", info_.name);
    }
  }
  return refusals;
}

}  // namespace quern
