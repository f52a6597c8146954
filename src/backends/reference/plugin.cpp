// The reference interpreter as a device, so that any tool can run on it.
#include "backends/kit/backend.h"
#include "reference/interpreter.h"

namespace quern::reference {
namespace {

class Instance final : public kit::Instance {
 public:
  Instance(const ir::Graph& graph, std::span<const uint8_t* const> weights) : interpreter_(graph, weights) {}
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

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& /*config*/) const override {
    return std::make_unique<Instance>(graph_, weights_);
  }

 private:
  const ir::Graph& graph_;
  std::vector<const uint8_t*> weights_;
};

class Device final : public kit::Device {
 public:
  std::string refusal(const ir::Graph& /*graph*/, ir::Id /*node*/) const override { return ""; }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const Reporter& /*reporter*/) const override {
    return std::make_unique<Program>(graph);
  }
};

std::vector<kit::DeviceEntry> devices() {
  return {{"reference", "scalar double-precision interpreter", "", QUERN_RANK_BY_NAME_ONLY,
           [](const kit::Options&) { return std::make_unique<Device>(); }}};
}

}  // namespace
}  // namespace quern::reference

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::reference::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
