// A program's weights, and an instance's memory.
#include "backends/cpu/program.h"

#include <algorithm>

#include "backends/cpu/executor.h"
#include "backends/cpu/lowering.h"
#include "base/page_buffer.h"
#include "base/resources.h"
#include "quant/codec.h"

namespace quern::cpu {
namespace {

constexpr int64_t alignment = 128;  // two cache lines, which processors fetch together

// Where an instance's buffers lie in its one block of memory: state, then scratch, then each thread's
// workspace.
struct InstancePlan {
  InstancePlan(const Lowered& lowered, const kit::InstanceConfig& config) {
    std::vector<kit::Access> accesses;
    std::vector<int> phases;
    for (const Step& step : lowered.steps) {
      accesses.push_back(step.access);
      phases.push_back(step.phase);
      workspace_bytes = std::max(workspace_bytes, round_up(step.workspace_bytes, alignment));
    }
    std::vector<int64_t> scratch_sizes;
    for (const Buffer& buffer : lowered.buffers) {
      offsets.push_back(state_bytes);
      scratch_sizes.push_back(buffer.pool == Pool::scratch ? buffer.bytes(config.bounds) : 0);
      if (buffer.pool != Pool::state) continue;
      state_bytes = std::min(state_bytes + round_up(buffer.bytes(config.bounds), alignment), INT64_MAX / 4);
    }
    const kit::MemoryPlan scratch = kit::plan_memory(accesses, phases, scratch_sizes, alignment);
    for (size_t buffer = 0; buffer < offsets.size(); ++buffer) {
      if (lowered.buffers[buffer].pool == Pool::scratch)
        offsets[buffer] = state_bytes + scratch.offsets[buffer];
    }
    workspaces_offset = state_bytes + scratch.bytes;
    bytes = workspaces_offset + config.threads * workspace_bytes;
  }

  std::vector<int64_t> offsets;
  int64_t state_bytes = 0;
  int64_t workspaces_offset = 0;
  int64_t workspace_bytes = 0;
  int64_t bytes = 0;
};

class Instance final : public kit::Instance {
 public:
  Instance(const Lowered& lowered, std::span<const uint8_t* const> weights, int64_t weight_bytes,
           const InstancePlan& plan, int threads)
      : buffers_(lowered.buffers),
        memory_(plan.bytes, "the cache and working memory: use a smaller context or batch", weight_bytes),
        executor_(lowered.steps, threads, memory_.data() + plan.workspaces_offset, plan.workspace_bytes) {
    for (size_t index = 0; index < buffers_.size(); ++index) {
      const Buffer& buffer = buffers_[index];
      addresses_.push_back(buffer.pool == Pool::weights ? weights[buffer.index]
                                                        : memory_.data() + plan.offsets[index]);
      if (buffer.pool == Pool::input || buffer.pool == Pool::output) callers_.push_back(index);
    }
  }

  void submit(const kit::Run& run) override {
    for (const size_t index : callers_) {
      const Buffer& buffer = buffers_[index];
      addresses_[index] = buffer.pool == Pool::input ? run.inputs[buffer.index] : run.outputs[buffer.index];
    }
    executor_.run({run.sizes, addresses_});
  }

 private:
  std::span<const Buffer> buffers_;
  std::vector<const void*> addresses_;
  std::vector<size_t> callers_;  // the buffers that each run supplies
  PageBuffer memory_;
  Executor executor_;
};

class Program final : public kit::Program {
 public:
  Program(const ir::Graph& graph, bool repack)
      : graph_(graph), lowered_(lower(graph, repack)), addresses_(lowered_.weights.size()) {
    for (const StoredWeight& weight : lowered_.weights) {
      offsets_.push_back(weight_bytes_);
      weight_bytes_ += round_up(weight.bytes, alignment);
    }
  }

  int64_t weight_bytes() const { return weight_bytes_; }

  quern_plugin_weight_info describe_weight(size_t weight) const override {
    switch (lowered_.weights[weight].layout) {
      case Layout::floats: return {"floats", 1};
      case Layout::panels: return {"panels", strip_rows};
      case Layout::file: break;
    }
    return {"file", 0};
  }

  quern_plugin_memory describe_memory(const kit::InstanceConfig& config) const override {
    const InstancePlan plan(lowered_, config);
    return {weight_bytes_, plan.state_bytes, plan.bytes - plan.state_bytes};
  }

  void reserve_weights() override {
    memory_ = PageBuffer(weight_bytes_, "the weights: use a smaller model, or set QUERN_CPU_REPACK=0");
    for (size_t weight = 0; weight < addresses_.size(); ++weight) {
      addresses_[weight] = home(weight);
      if (const auto* constant = graph_[lowered_.weights[weight].node].as<ir::Constant>()) {
        std::ranges::copy(constant->values, reinterpret_cast<float*>(home(weight)));
      }
    }
  }

  void load_weight(size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) override {
    const ir::Node& node = graph_[lowered_.weights[weight].node];
    const Format& format = *node.as<ir::Weight>()->format;
    const int64_t columns = node.type.columns();
    switch (lowered_.weights[weight].layout) {
      case Layout::floats:
        return decode(
            format, std::span(rows, row_count * format.bytes_for(columns)),
            std::span(reinterpret_cast<float*>(home(weight)) + first_row * columns, row_count * columns));
      case Layout::panels:
        return pack(format, columns, rows, row_count, home(weight) + first_row * format.bytes_for(columns));
      case Layout::file: addresses_[weight] = rows;
    }
  }

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    return std::make_unique<Instance>(lowered_, addresses_, weight_bytes_, InstancePlan(lowered_, config),
                                      config.threads);
  }

 private:
  uint8_t* home(size_t weight) const { return memory_.data() + offsets_[weight]; }

  const ir::Graph& graph_;
  Lowered lowered_;
  std::vector<const uint8_t*> addresses_;
  std::vector<int64_t> offsets_;
  int64_t weight_bytes_ = 0;
  PageBuffer memory_;
};

}  // namespace

std::unique_ptr<kit::Program> compile(const ir::Graph& graph, bool repack, const Reporter& reporter) {
  auto program = std::make_unique<Program>(graph, repack);
  // The OS can drop a mapped file's pages and read them again; it cannot do that with packed weights.
  if (const int64_t limit = memory_limit(); repack && program->weight_bytes() > limit - limit / 8) {
    reporter.warn(
        fmt::format("the weights take {} bytes and memory is {}: they will run from their file, slowly",
                    with_commas(program->weight_bytes()), with_commas(limit)));
    return std::make_unique<Program>(graph, false);
  }
  return program;
}

}  // namespace quern::cpu
