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

kit::InstancePlan plan_buffers(const Lowered& lowered, const kit::InstanceConfig& config) {
  std::vector<kit::Access> accesses;
  std::vector<int> phases;
  for (const Step& step : lowered.steps) {
    accesses.push_back(step.access);
    phases.push_back(step.phase);
  }
  return {lowered.buffers, accesses, phases, config, alignment};
}

// Each thread's workspace comes last.
struct InstancePlan : kit::InstancePlan {
  InstancePlan(const Lowered& lowered, const kit::InstanceConfig& config)
      : kit::InstancePlan(plan_buffers(lowered, config)), workspaces_offset(bytes) {
    int64_t largest = 0;
    for (const Step& step : lowered.steps) largest = std::max(largest, step.workspace_bytes);
    for (int thread = 0; thread < config.threads; ++thread) append(largest);
    workspace_bytes = (bytes - workspaces_offset) / config.threads;
  }

  void poison(uint8_t* memory, int64_t offset) const {
    if (guarded) std::fill(memory + offset, memory + bytes, kit::poison_byte);
  }

  int64_t workspaces_offset;
  int64_t workspace_bytes = 0;
};

class Instance final : public kit::Instance {
 public:
  Instance(const Lowered& lowered, std::span<const uint8_t* const> weights, int64_t weight_bytes,
           const kit::InstanceConfig& config)
      : buffers_(lowered.buffers),
        plan_(lowered, config),
        lender_(kit::lender_with<Instance>(scratch_bytes(), config)),
        memory_(lender_ != nullptr ? plan_.state_bytes : plan_.bytes,
                "the cache and working memory: use a smaller context or batch", weight_bytes),
        scratch_(lender_ != nullptr ? lender_->scratch_ : memory_.data() + plan_.state_bytes),
        executor_(lowered.steps,
                  lender_ != nullptr ? lender_->executor_.team() : std::make_shared<Team>(config.threads),
                  address(plan_.workspaces_offset), plan_.workspace_bytes, config.profiled) {
    plan_.poison(memory_.data(), 0);
    for (size_t index = 0; index < buffers_.size(); ++index) {
      const Buffer& buffer = buffers_[index];
      addresses_.push_back(buffer.pool == Pool::weights ? weights[buffer.index]
                                                        : address(plan_.offsets[index]));
      if (buffer.pool == Pool::input || buffer.pool == Pool::output) callers_.push_back(index);
    }
  }

  void submit(const kit::Run& run) override {
    for (const size_t index : callers_) {
      const Buffer& buffer = buffers_[index];
      addresses_[index] = buffer.pool == Pool::input ? run.inputs[buffer.index] : run.outputs[buffer.index];
    }
    plan_.poison(memory_.data(), plan_.state_bytes);
    executor_.run({run.sizes, addresses_});
    plan_.check_guards(memory_.data());
  }

  std::span<const quern_plugin_event> events() override { return events_ = executor_.events(); }
  int64_t scratch_bytes() const { return plan_.scratch_bytes(); }

 private:
  uint8_t* address(int64_t offset) const { return plan_.address(offset, memory_.data(), scratch_); }

  std::span<const Buffer> buffers_;
  std::vector<const void*> addresses_;
  std::vector<size_t> callers_;  // the buffers that each run supplies
  std::vector<quern_plugin_event> events_;
  InstancePlan plan_;
  const Instance* lender_;
  PageBuffer memory_;
  uint8_t* scratch_;
  Executor executor_;
};

// Each expert starts a new strip.
void pack_rows(const Matrix& shape, int64_t first_row, int64_t row_count, const uint8_t* rows,
               uint8_t* home) {
  for (int64_t done = 0; done < row_count; done += shape.rows) {
    const int64_t row = first_row + done;
    pack(*shape.format, shape.columns, rows + done * shape.row_bytes(),
         std::min(shape.rows, row_count - done),
         home + row / shape.rows * shape.strips() * shape.strip_bytes() +
             row % shape.rows * shape.row_bytes());
  }
}

// The rest is for the cache, the process and the system.
int64_t room_for_weights() { return memory_limit() - memory_limit() / 8; }

// What the host must copy of a weight in the file's layout: all of it, unless its values lie there in one
// run.
int64_t copied_bytes_of(const ir::Node& node) {
  const ir::Weight& weight = *node.as<ir::Weight>();
  int64_t run = 1;
  for (size_t axis = weight.view.extents.size(); axis-- > 0; run *= weight.view.extents[axis]) {
    if (weight.view.extents[axis] > 1 && weight.view.strides[axis] != run)
      return weight.format->bytes_for(node.type.elements({}));
  }
  return 0;
}

class Program final : public kit::Program {
 public:
  Program(const ir::Graph& graph, const kit::Switches& switches, bool repack)
      : graph_(graph), lowered_(lower(graph, switches, repack)), addresses_(lowered_.weights.size()) {
    for (const StoredWeight& weight : lowered_.weights) {
      offsets_.push_back(weight_bytes_);
      weight_bytes_ += round_up(weight.bytes, alignment);
      if (weight.layout == Layout::file) copied_bytes_ += copied_bytes_of(graph[weight.node]);
    }
    for (const Step& step : lowered_.steps) steps_.push_back(step.info);
  }

  std::span<const kit::StepInfo> steps() const override { return steps_; }
  int64_t weight_bytes() const { return weight_bytes_; }

  quern_plugin_weight_info describe_weight(size_t weight) const override {
    const StoredWeight& stored = lowered_.weights[weight];
    const ir::Type& type = graph_[stored.node].type;
    switch (stored.layout) {
      case Layout::floats: return {"floats", 1, stored.bytes};
      case Layout::panels:
        return {"panels", type.rank() == 3 ? type.shape[1].constant : strip_rows, stored.bytes};
      case Layout::file: break;
    }
    return {"file", 0};
  }

  quern_plugin_memory describe_memory(const kit::InstanceConfig& config) const override {
    const InstancePlan plan(lowered_, config);
    return {weight_bytes_, plan.state_bytes, config.borrows ? 0 : plan.scratch_bytes()};
  }

  void reserve_weights() override {
    if (copied_bytes_ > 0 && weight_bytes_ + copied_bytes_ > room_for_weights()) {
      fail(Code::out_of_memory,
           "out of memory: {} bytes of weights are cut or reordered as they load, so they cannot run from "
           "their file, and memory is {}: `quern convert` writes a mixture's experts so that they can; or "
           "use a smaller model",
           with_commas(copied_bytes_), with_commas(memory_limit()));
    }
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
      case Layout::panels: return pack_rows(matrix_of(node), first_row, row_count, rows, home(weight));
      case Layout::file: addresses_[weight] = rows;
    }
  }

  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& config) const override {
    return std::make_unique<Instance>(lowered_, addresses_, weight_bytes_ + copied_bytes_, config);
  }

 private:
  uint8_t* home(size_t weight) const { return memory_.data() + offsets_[weight]; }

  const ir::Graph& graph_;
  Lowered lowered_;
  std::vector<kit::StepInfo> steps_;
  std::vector<const uint8_t*> addresses_;
  std::vector<int64_t> offsets_;
  int64_t weight_bytes_ = 0;
  int64_t copied_bytes_ = 0;  // which the host holds for it
  PageBuffer memory_;
};

}  // namespace

std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                      const Reporter& reporter) {
  const bool repack = switches.usable(panels_layout).has_value();
  auto program = std::make_unique<Program>(graph, switches, repack);
  // The OS can drop a mapped file's pages and read them again; it cannot do that with packed weights.
  if (repack && program->weight_bytes() > room_for_weights()) {
    reporter.warn(
        fmt::format("the weights take {} bytes and memory is {}: those that load unchanged will run from "
                    "their file, slowly",
                    with_commas(program->weight_bytes()), with_commas(memory_limit())));
    return std::make_unique<Program>(graph, switches, false);
  }
  return program;
}

}  // namespace quern::cpu
