// WebGPU's adapters as quern's devices.
#include "backends/shaders/program.h"
#include "backends/shaders/trials.h"
#include "backends/webgpu/adapter.h"

namespace quern::webgpu {
namespace {

class Device final : public kit::Device {
 public:
  Device(const Adapter& adapter, shaders::Tier highest)
      : abilities_(abilities_of(adapter.offer, highest)),
        driver_(adapter.open(abilities_)),
        trials_(kernels_, abilities_, *driver_, {}) {
    add_kernels(kernels_, abilities_);
  }

  const kit::KernelTable& kernels() const override { return kernels_; }
  // WebGPU does not say.
  std::optional<int64_t> free_memory() const override { return INT64_MAX; }

  std::string refusal(const ir::Graph& graph, ir::Id node, const kit::Switches& switches) const override {
    return shaders::refusal(graph, node, switches, abilities_);
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& reporter) const override {
    return make_program(
        *driver_, graph,
        trials_.lower_proven(graph, switches, reporter, "a newer driver or browser may mend it"), abilities_);
  }

 private:
  shaders::Abilities abilities_;
  std::unique_ptr<shaders::Driver> driver_;
  kit::KernelTable kernels_;
  mutable shaders::Trials trials_;
};

std::vector<kit::DeviceEntry> devices() {
  std::vector<kit::DeviceEntry> entries;
  for (const Adapter& adapter : find_adapters()) {
    const shaders::Tier tier = abilities_of(adapter.offer, shaders::Tier::matrix).tier();
    const auto open = [adapter = adapter](const kit::Options& options) {
      return std::make_unique<Device>(
          adapter, shaders::highest_tier(kit::option(options, "webgpu_tier"), "QUERN_WEBGPU_TIER"));
    };
    entries.push_back({fmt::format("webgpu:{}", entries.size()), adapter.offer.description,
                       std::string(shaders::tier_names[static_cast<size_t>(tier)]),
                       adapter.offer.is_preferred ? QUERN_RANK_GPU : QUERN_RANK_BY_NAME_ONLY, open});
  }
  return entries;
}

}  // namespace
}  // namespace quern::webgpu

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::webgpu::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
