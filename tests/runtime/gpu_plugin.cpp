// The CPU's baseline kernels as two GPUs, which fail if they are given more than their memory holds.
// QUERN_TEST_GPU0 and QUERN_TEST_GPU1 give their free bytes, or say "busy". With QUERN_TEST_MOST_COPIED, a
// run fails if it must copy more bytes than that to the host. While the file that QUERN_TEST_UNPLUGGED names
// exists, every run and allocation fails.
#include <atomic>
#include <filesystem>

#include "backends/cpu/lowering.h"
#include "backends/cpu/program.h"
#include "base/environment.h"

namespace quern {
namespace {

int64_t bytes_from(const char* variable) {
  const std::optional<std::string> text = environment_variable(variable);
  if (text == "busy") fail(Code::device, "this GPU is busy");
  return text ? std::stoll(*text) : int64_t{1} << 40;
}

void check_plugged_in() {
  const std::optional<std::string> path = environment_variable("QUERN_TEST_UNPLUGGED");
  if (path && std::filesystem::exists(*path)) fail(Code::device, "this GPU is unplugged");
}

class Allocation {
 public:
  Allocation(std::atomic<int64_t>& free, int64_t bytes) : free_(free), bytes_(bytes) {
    check_plugged_in();
    if (bytes > free) fail(Code::out_of_memory, "the test GPU lacks {} bytes", bytes - free);
    free -= bytes;
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { free_ += bytes_; }

 private:
  std::atomic<int64_t>& free_;
  int64_t bytes_;
};

class Instance final : public kit::Instance {
 public:
  Instance(const ir::Graph& graph, const kit::Program& program, const kit::InstanceConfig& config,
           std::atomic<int64_t>& free)
      : graph_(graph),
        allocation_(free, program.describe_memory(config).state_bytes +
                              program.describe_memory(config).scratch_bytes),
        inner_(program.instantiate(unwrapped(config))),
        outputs_(graph.outputs().size()) {
    for (const ir::Id id : graph.outputs()) unwanted_.emplace_back(graph[id].type.elements(config.bounds));
  }

  void submit(const kit::Run& run) override {
    check_plugged_in();
    int64_t copied = 0;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const bool wanted = run.outputs[index] != nullptr;
      outputs_[index] = wanted ? run.outputs[index] : unwanted_[index].data();
      if (wanted) copied += 4 * graph_[graph_.outputs()[index]].type.elements(run.sizes);
    }
    if (copied > most_copied_) fail(Code::device, "the run copies {} bytes", copied);
    inner_->submit({run.sizes, run.inputs, outputs_});
  }

  std::span<const quern_plugin_event> events() override { return inner_->events(); }

 private:
  static kit::InstanceConfig unwrapped(kit::InstanceConfig config) {
    if (config.lender != nullptr) config.lender = static_cast<Instance*>(config.lender)->inner_.get();
    return config;
  }

  const ir::Graph& graph_;
  Allocation allocation_;
  std::unique_ptr<kit::Instance> inner_;
  std::vector<void*> outputs_;
  std::vector<std::vector<float>> unwanted_;
  int64_t most_copied_ = bytes_from("QUERN_TEST_MOST_COPIED");
};

class Program final : public kit::Program {
 public:
  Program(const ir::Graph& graph, std::unique_ptr<kit::Program> inner, std::atomic<int64_t>& free)
      : graph_(graph), inner_(std::move(inner)), free_(free) {}

  std::span<const kit::StepInfo> steps() const override { return inner_->steps(); }
  quern_plugin_weight_info describe_weight(size_t weight) const override {
    return inner_->describe_weight(weight);
  }
  quern_plugin_memory describe_memory(const kit::InstanceConfig& config) const override {
    return inner_->describe_memory(config);
  }
  void reserve_weights() override {
    const std::vector<int64_t> bounds(graph_.symbols().size(), 1024);
    weights_.emplace(free_, describe_memory({bounds}).weight_bytes);
    inner_->reserve_weights();
  }
  void load_weight(size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) override {
    inner_->load_weight(weight, first_row, row_count, rows);
  }
  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    return std::make_unique<Instance>(graph_, *inner_, config, free_);
  }

 private:
  const ir::Graph& graph_;
  std::unique_ptr<kit::Program> inner_;
  std::atomic<int64_t>& free_;
  std::optional<Allocation> weights_;
};

class Device final : public kit::Device {
 public:
  explicit Device(const char* variable) : free_(bytes_from(variable)) { cpu::add_kernels(kernels_, true); }

  const kit::KernelTable& kernels() const override { return kernels_; }
  std::optional<int64_t> free_memory() const override { return free_.load(); }

  std::string refusal(const ir::Graph& graph, ir::Id node, const kit::Switches& switches) const override {
    return cpu::refusal(graph, node, switches);
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& reporter) const override {
    return std::make_unique<Program>(graph, cpu::compile(graph, switches, reporter), free_);
  }

 private:
  mutable std::atomic<int64_t> free_;
  kit::KernelTable kernels_;
};

std::vector<kit::DeviceEntry> devices() {
  const auto entry = [](const char* name, const char* variable) {
    return kit::DeviceEntry{name, "the CPU in disguise", "", QUERN_RANK_GPU,
                            [variable](const kit::Options&) { return std::make_unique<Device>(variable); }};
  };
  return {entry("gpu:0", "QUERN_TEST_GPU0"), entry("gpu:1", "QUERN_TEST_GPU1")};
}

}  // namespace
}  // namespace quern

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
