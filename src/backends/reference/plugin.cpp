// The reference interpreter as a device, so that any tool can run on it.
#include "backends/kit/backend.h"
#include "reference/interpreter.h"

namespace quern::reference {
namespace {

class Instance final : public kit::Instance {
 public:
  Instance(const ir::Graph& graph, std::span<const uint8_t* const> weights, int threads)
      : interpreter_(graph, weights, threads) {}
  void submit(const kit::Run& run) override { interpreter_.run(run.sizes, run.inputs, run.outputs); }

 private:
  Interpreter interpreter_;
};

class Program final : public kit::Program {
 public:
  explicit Program(const ir::Graph& graph) : graph_(graph), weights_(graph.weights().size()) {}

  quern_plugin_weight_info describe_weight(size_t /*weight*/) const override { return {"file", 0}; }
  // It plans no pools: values take memory from the heap as they are computed.
  quern_plugin_memory describe_memory(const kit::InstanceConfig& /*config*/) const override { return {}; }

  void load_weight(size_t weight, int64_t /*first_row*/, int64_t /*row_count*/,
                   const uint8_t* rows) override {
    weights_[weight] = rows;
  }

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    return std::make_unique<Instance>(graph_, weights_, config.threads);
  }

 private:
  const ir::Graph& graph_;
  std::vector<const uint8_t*> weights_;
};

class Device final : public kit::Device {
 public:
  Device() {
    for (const ir::Op& op : ir::all_ops()) {
      const bool is_source = std::visit([]<class T>(const T&) { return ir::Source<T>; }, op);
      if (!is_source && !is_composite(op)) kernels_.add(std::string(name_of(op)), std::string(name_of(op)));
    }
  }

  const kit::KernelTable& kernels() const override { return kernels_; }

  std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches) const override {
    if (is_composite(graph[id].op)) return "a composite means its decomposition";
    return graph[id].operands.empty() ? "" : switches.refusal(name_of(graph[id].op));
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& /*switches*/,
                                        const Reporter& /*reporter*/) const override {
    return std::make_unique<Program>(graph);
  }

 private:
  kit::KernelTable kernels_;
};

std::vector<kit::DeviceEntry> devices() {
  return {{"reference", "scalar double-precision interpreter", "", QUERN_RANK_BY_NAME_ONLY,
           [](const kit::Options&) { return std::make_unique<Device>(); }}};
}

}  // namespace
}  // namespace quern::reference

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::reference::devices};
  static const quern_plugin table = [] {
    quern_plugin entries = plugin_table(backend);
    entries.list_steps = nullptr;  // each node is one
    entries.read_profile = nullptr;
    return entries;
  }();
  return &table;
}
