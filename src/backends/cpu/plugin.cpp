// The CPU as a device.
#include "backends/cpu/lowering.h"
#include "backends/cpu/program.h"
#include "base/processor.h"

namespace quern::cpu {
namespace {

class Device final : public kit::Device {
 public:
  explicit Device(const kit::Options& options) {
    add_kernels(kernels_, kit::option(options, "cpu_repack") != "0");
  }

  const kit::KernelTable& kernels() const override { return kernels_; }

  std::string refusal(const ir::Graph& graph, ir::Id node, const kit::Switches& switches) const override {
    return cpu::refusal(graph, node, switches);
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& reporter) const override {
    return cpu::compile(graph, switches, reporter);
  }

 private:
  kit::KernelTable kernels_;
};

std::vector<kit::DeviceEntry> devices() {
  return {{"cpu", processor_name(), std::string(variant_name), QUERN_RANK_CPU,
           [](const kit::Options& options) { return std::make_unique<Device>(options); }}};
}

}  // namespace
}  // namespace quern::cpu

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::cpu::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
