// A device with planted faults, for `check` and `verify` to find. It runs softmax and attention, which share
// one softmax routine; that is wrong on rows of over 1,024. QUERN_TEST_FAULT picks another fault in its
// place.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/kit/backend.h"
#include "base/environment.h"

namespace quern {
namespace {

struct Faults {
  explicit Faults(const std::string& name)
      : long_rows(name.empty()),
        overrun(name == "overrun"),
        one_value(name == "one value"),
        stale(name == "stale"),
        idle_row(name == "idle row") {}

  bool long_rows, overrun, one_value, stale, idle_row;
};

void softmax(std::span<float> row, bool wrongly) {
  if (row.empty()) return;
  const float highest = std::ranges::max(row);
  for (float& value : row) value = std::exp(value - highest);
  const size_t summed = wrongly ? std::min<size_t>(row.size(), 1024) : row.size();
  const double total = std::accumulate(row.data(), row.data() + summed, 0.0);
  for (float& value : row) value = static_cast<float>(value / total);
}

class Instance final : public kit::Instance {
 public:
  Instance(const ir::Graph& graph, Faults faults, bool has_wrong_attention)
      : graph_(graph), faults_(faults), has_wrong_attention_(has_wrong_attention) {}

  void submit(const kit::Run& run) override {
    sizes_ = run.sizes;
    values_.assign(graph_.size(), nullptr);
    for (size_t index = 0; index < run.inputs.size(); ++index)
      values_[graph_.inputs()[index]] = run.inputs[index];
    std::vector<std::vector<float>> results(graph_.size());
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      const ir::Node& node = graph_[id];
      if (node.as<ir::KvCache>() != nullptr) values_[id] = &caches_[id];
      if (node.as<ir::KvWrite>() != nullptr) values_[id] = write(node);
      if (node.as<ir::Softmax>() != nullptr) results[id] = normalise(node);
      if (const auto* op = node.as<ir::Attention>()) results[id] = attend(node, *op);
      if (!results[id].empty()) values_[id] = results[id].data();
    }
    for (size_t index = 0; index < run.outputs.size(); ++index) {
      std::vector<float> result = results[graph_.outputs()[index]];
      if (faults_.overrun) result.push_back(0);
      if (faults_.one_value && result.size() > 10000) *std::ranges::max_element(result) *= 1.001F;
      if (!faults_.stale || !has_run_) std::ranges::copy(result, static_cast<float*>(run.outputs[index]));
    }
    has_run_ = true;
  }

 private:
  using Cache = std::map<int64_t, std::vector<float>>;  // a slot's keys, and then its values

  template <class T = float>
  T* operand(const ir::Node& node, size_t index) const {
    return static_cast<T*>(const_cast<void*>(values_[node.operands[index]]));
  }

  std::vector<float> normalise(const ir::Node& node) const {
    std::vector<float> y(operand(node, 0), operand(node, 0) + node.type.elements(sizes_));
    for (int64_t row = 0; row < node.type.rows(sizes_); ++row) {
      softmax(std::span(y).subspan(row * node.type.columns(), node.type.columns()), faults_.long_rows);
    }
    return y;
  }

  Cache* write(const ir::Node& node) const {
    const int64_t width = node.type.inner();
    for (int64_t token = 0; token < graph_[node.operands[3]].type.elements(sizes_); ++token) {
      std::vector<float>& cell = (*operand<Cache>(node, 0))[operand<int32_t>(node, 3)[token]];
      cell.assign(operand(node, 1) + token * width, operand(node, 1) + (token + 1) * width);
      cell.insert(cell.end(), operand(node, 2) + token * width, operand(node, 2) + (token + 1) * width);
    }
    return operand<Cache>(node, 0);
  }

  std::vector<float> attend(const ir::Node& node, const ir::Attention& op) const {
    const ir::Type& cache = graph_[node.operands[1]].type;
    const int64_t size = cache.columns();
    const int64_t heads = node.type.columns() / size;
    std::vector<float> y(node.type.elements(sizes_));
    for (int64_t token = 0; token < node.type.rows(sizes_); ++token) {
      const int64_t position = operand<int32_t>(node, 2)[token];
      std::vector<const float*> cells;
      for (int64_t seen = op.first_seen(position); seen <= position; ++seen) {
        const int64_t page =
            operand<int32_t>(node, 4)[operand<int32_t>(node, 3)[token] + seen / ir::page_tokens];
        cells.push_back(operand<Cache>(node, 1)->at(page * ir::page_tokens + seen % ir::page_tokens).data());
      }
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t offset = head / (heads / cache.shape[1].constant) * size;
        const int64_t first = (token * heads + head) * size;
        std::vector<float> scores(cells.size());
        for (size_t cell = 0; cell < cells.size(); ++cell) {
          scores[cell] = op.scale * std::inner_product(cells[cell] + offset, cells[cell] + offset + size,
                                                       operand(node, 0) + first, 0.0F);
        }
        softmax(scores, faults_.long_rows && has_wrong_attention_);
        for (size_t cell = 0; cell < cells.size(); ++cell) {
          for (int64_t i = 0; i < size; ++i)
            y[first + i] += scores[cell] * cells[cell][cache.inner() + offset + i];
        }
      }
    }
    return y;
  }

  const ir::Graph& graph_;
  Faults faults_;
  bool has_wrong_attention_;
  bool has_run_ = false;
  ir::Sizes sizes_;
  std::vector<const void*> values_;
  std::map<ir::Id, Cache> caches_;
};

class Program final : public kit::Program {
 public:
  Program(const ir::Graph& graph, Faults faults, bool has_wrong_attention)
      : graph_(graph), faults_(faults), has_wrong_attention_(has_wrong_attention) {}

  quern_plugin_weight_info describe_weight(size_t /*weight*/) const override { return {}; }
  quern_plugin_memory describe_memory(const kit::InstanceConfig& /*config*/) const override { return {}; }
  void load_weight(size_t /*weight*/, int64_t /*first*/, int64_t /*count*/,
                   const uint8_t* /*rows*/) override {}
  std::unique_ptr<kit::Instance> instantiate(const kit::InstanceConfig& /*config*/) const override {
    return std::make_unique<Instance>(graph_, faults_, has_wrong_attention_);
  }

 private:
  const ir::Graph& graph_;
  Faults faults_;
  bool has_wrong_attention_;
};

class Device final : public kit::Device {
 public:
  Device() {
    kernels_.add("softmax", "softmax");
    kernels_.add("kv_write", "kv_write");
    kernels_.add("attention.softmax", "attention");
    kernels_.add("attention.plain", "attention");
    if (faults_.idle_row) kernels_.add("softmax_wide", "softmax");
  }

  const kit::KernelTable& kernels() const override { return kernels_; }

  std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches) const override {
    if (graph[id].as<ir::Input>() != nullptr || graph[id].as<ir::KvCache>() != nullptr) return "";
    if (graph[id].as<ir::Attention>() == nullptr) return switches.refusal(name_of(graph[id].op));
    return switches.usable("attention.softmax") ? "" : switches.refusal("attention.plain");
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& /*reporter*/) const override {
    return std::make_unique<Program>(graph, faults_, switches.usable("attention.softmax").has_value());
  }

 private:
  Faults faults_{environment_variable("QUERN_TEST_FAULT").value_or("")};
  kit::KernelTable kernels_;
};

std::vector<kit::DeviceEntry> devices() {
  return {{"wrong", "planted faults", "", QUERN_RANK_BY_NAME_ONLY,
           [](const kit::Options&) { return std::make_unique<Device>(); }}};
}

}  // namespace
}  // namespace quern

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::devices};
  static const quern_plugin table = [] {
    quern_plugin entries = plugin_table(backend);
    entries.list_steps = nullptr;
    entries.read_profile = nullptr;
    return entries;
  }();
  return &table;
}
