// The kernel table, and which of its rows each node needs.
#include <fmt/core.h>

#include <algorithm>

#include "backends/shaders/emit.h"

namespace quern::shaders {
namespace {

template <class T>
concept HasKernel = requires(const Site& site, const T& op) { emit(site, op); };

struct Row {
  std::string_view name;
  Need need = Need::nothing;
  int32_t rounds = QUERN_ROUNDS_NOTHING;

  std::string_view op() const { return name.substr(0, name.find('.')); }
};

// The ops that have several kernels. Of each, the first is the one that it cannot do without.
constexpr auto named_rows = std::to_array<Row>({
    {"matmul.tiles"},
    {"matmul.tiles.f16", Need::f16, QUERN_ROUNDS_TO_F16},
    {"matmul.tiles.dot", Need::dot, QUERN_ROUNDS_INPUT_TO_INT8},
    {"matmul.matrices", Need::matrices, QUERN_ROUNDS_TO_F16},
    {"matmul.tensors", Need::tensors, QUERN_ROUNDS_TO_F16},
    {"matmul.rows"},
    {"matmul.rows.dot", Need::dot, QUERN_ROUNDS_INPUT_TO_INT8},
    {"expert_matmul.rows"},
    {"expert_matmul.tiles"},
    {"expert_matmul.dot", Need::dot, QUERN_ROUNDS_INPUT_TO_INT8},
    {"attention.rows", Need::nothing, QUERN_ROUNDS_CACHE_TO_F16},
    {"attention.rows.subgroup", Need::subgroups, QUERN_ROUNDS_CACHE_TO_F16},
    {"attention.matrices", Need::matrices, QUERN_ROUNDS_TO_F16},
    {"attention.tensors", Need::tensors, QUERN_ROUNDS_TO_F16},
    {"full_attention.pages", Need::nothing, QUERN_ROUNDS_CACHE_TO_F16},
    {"rms_norm"},
    {"rms_norm.subgroup", Need::subgroups},
    {"layer_norm"},
    {"layer_norm.subgroup", Need::subgroups},
    {"softmax"},
    {"softmax.subgroup", Need::subgroups},
    {"reduce"},
    {"reduce.subgroup", Need::subgroups},
});

const Row* first_row_for(const ir::Op& op) {
  const bool is_damped = std::holds_alternative<ir::DampedAttention>(op);
  const auto found = std::ranges::find(named_rows, is_damped ? ir::Attention::name : name_of(op), &Row::op);
  return found == named_rows.end() ? nullptr : &*found;
}

// Of the op's own name, and used without more ado.
bool has_one_row(const ir::Op& op) {
  const auto has_work = []<class T>(const T&) {
    return HasKernel<T> && !ir::Source<T> && !std::same_as<T, ir::Reshape>;
  };
  return std::visit(has_work, op) && first_row_for(op) == nullptr;
}

}  // namespace

void add_kernels(kit::KernelTable& table, const Abilities& device) {
  for (const Row& row : named_rows) {
    const char* lack = device.has(row.need) ? nullptr : device.lacks[static_cast<size_t>(row.need)].c_str();
    table.add(std::string(row.name), std::string(row.op()), QUERN_ROLE_KERNEL, row.rounds, lack);
  }
  for (const ir::Op& op : ir::all_ops()) {
    if (has_one_row(op)) table.add(std::string(name_of(op)), std::string(name_of(op)));
  }
  for (const std::string_view op :
       {ir::Matmul::name, ir::DepthwiseConv::name, ir::ExpertMatmul::name, ir::MixExperts::name})
    add_fusions(table, op);
  table.add_byte_cache();
  table.add("fuse.norm", "matmul", QUERN_ROLE_FUSION);
  table.add("fuse.rope", "attention", QUERN_ROLE_FUSION);
  table.add("fuse.cache", "attention", QUERN_ROLE_FUSION, QUERN_ROUNDS_CACHE_TO_F16);
}

Need need_of(std::string_view row) {
  const auto found = std::ranges::find(named_rows, row, &Row::name);
  return found == named_rows.end() ? Need::nothing : found->need;
}

std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches,
                    const Abilities& device) {
  const ir::Node& node = graph[id];
  if (const auto* weight = node.as<ir::Weight>()) {
    const Format* format = weight->kind == ir::Kind::weight ? weight->format : &format::f32;
    if (format->bytes_for(node.type.elements({})) > device.block_bytes)
      return fmt::format("it takes more than the {} bytes of one allocation",
                         with_commas(device.block_bytes));
  }
  if (node.as<ir::ByteKvCache>() != nullptr) return switches.refusal(kit::byte_cache_row);
  if (node.operands.empty() || node.as<ir::Reshape>() != nullptr) return "";
  const ir::Shape& first = graph[node.operands[0]].type.shape;
  if (node.as<ir::CausalConv>() != nullptr && first[1].constant >= most_causal_taps)
    return fmt::format("it has more than {} taps", most_causal_taps);
  if (node.as<ir::GatedDelta>() != nullptr && first[2].constant > most_delta_key_size)
    return fmt::format("its keys are larger than {}", most_delta_key_size);
  if (node.as<ir::Attention>() != nullptr || node.as<ir::FullAttention>() != nullptr) {
    if (graph[node.operands[0]].type.columns() > most_head_size)
      return fmt::format("its heads are larger than {}", most_head_size);
    if (std::string reason = switches.refusal("attention.rows"); !reason.empty()) return reason;
  }
  const Row* row = first_row_for(node.op);
  return switches.refusal(row != nullptr ? row->name : name_of(node.op));
}

Lowered lower(const ir::Graph& graph, const kit::Switches& switches, const Abilities& device) {
  StepBuilder steps(graph, switches, device);
  for (const kit::Group& group : steps.groups) {
    const ir::Node& node = graph[group.head];
    if (steps.is_done(group.result)) continue;
    if (has_one_row(node.op)) steps.use(name_of(node.op));
    const auto emit_known = [&]<class T>(const T& op) {
      if constexpr (HasKernel<T>) emit({{steps, group, group.result, node.operands}}, op);
    };
    std::visit(emit_known, node.op);
  }
  return steps.finish();
}

}  // namespace quern::shaders
