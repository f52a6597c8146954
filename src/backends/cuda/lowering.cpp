// The kernel table, and which of its rows each node needs.
#include "backends/cuda/emit.h"

namespace quern::cuda {
namespace {

template <class T>
concept HasKernel = requires(const Site& site, const T& op) { emit(site, op); };

// Of the op's own name, and used without more ado.
template <class T>
concept HasOneRow = HasKernel<T> && !ir::Source<T> && !std::same_as<T, ir::Reshape> &&
                    !std::same_as<T, ir::Matmul> && !std::same_as<T, ir::ExpertMatmul> &&
                    !std::derived_from<T, ir::Attention> && !std::same_as<T, ir::FullAttention>;

bool has_one_row(const ir::Op& op) {
  return std::visit([]<class T>(const T&) { return HasOneRow<T>; }, op);
}

std::vector<std::string_view> rows_needed(const ir::Graph& graph, const ir::Node& node,
                                          const kit::Switches& switches) {
  if (node.as<ir::ByteKvCache>() != nullptr) return {kit::byte_cache_row};
  if (node.operands.empty() || node.as<ir::Reshape>() != nullptr) return {};
  if (node.as<ir::Attention>() != nullptr) return {"attention.plain"};
  if (node.as<ir::FullAttention>() != nullptr) return {"attention.plain", "full_attention.pages"};
  if (node.as<ir::ExpertMatmul>() != nullptr) return {"expert_matmul.rows"};
  if (node.as<ir::Matmul>() == nullptr) return {name_of(node.op)};
  if (graph[node.operands[1]].as<ir::Weight>()->format == &format::f32) return {"matmul.floats"};
  return {switches.usable("matmul.warpgroups") ? "matmul.warpgroups" : "matmul.tiles", "halve"};
}

}  // namespace

void add_kernels(kit::KernelTable& table, const Gpu& gpu) {
  const char* hopper_only = gpu.has_hopper_code ? nullptr : "it needs sm_90a";
  table.add("matmul.stream", "matmul", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16, hopper_only);
  table.add("matmul.rows", "matmul", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16);
  table.add("matmul.warpgroups", "matmul", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16, hopper_only);
  table.add("matmul.tiles", "matmul", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16);
  table.add("matmul.floats", "matmul");
  table.add("halve", "matmul");  // it is the products that answer for this rounding
  for (const char* row : {"expert_matmul.rows", "expert_matmul.tiles"})
    table.add(row, "expert_matmul", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16);
  table.add_byte_cache();
  table.add("attention.stream", "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16, hopper_only);
  table.add("attention.splits", "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16);
  table.add("attention.warpgroups", "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16, hopper_only);
  table.add("attention.tiles", "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_TO_F16);
  table.add("attention.plain", "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_CACHE_TO_F16);
  table.add("full_attention.pages", "full_attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_CACHE_TO_F16);
  for (const ir::Op& op : ir::all_ops()) {
    if (has_one_row(op)) table.add(std::string(name_of(op)), std::string(name_of(op)));
  }
  for (const std::string_view op :
       {ir::Matmul::name, ir::DepthwiseConv::name, ir::ExpertMatmul::name, ir::MixExperts::name})
    add_fusions(table, op);
  table.add("fuse.halve", "matmul", QUERN_ROLE_FUSION);
  table.add("fuse.norm", "matmul", QUERN_ROLE_FUSION);
  table.add("fuse.cache", "kv_write", QUERN_ROLE_FUSION, QUERN_ROUNDS_CACHE_TO_F16);
  table.add("fuse.siblings", "matmul", QUERN_ROLE_FUSION);
  table.add("fuse.rope", "attention", QUERN_ROLE_FUSION);
  table.add("launch.overlap", "matmul", QUERN_ROLE_FUSION, QUERN_ROUNDS_NOTHING, hopper_only);
  table.add("launch.replay", "matmul", QUERN_ROLE_FUSION);
}

std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches, const Gpu& gpu) {
  for (const std::string_view row : rows_needed(graph, graph[id], switches)) {
    if (std::string reason = switches.refusal(row); !reason.empty()) return reason;
  }
  if (graph[id].as<ir::ExpertMatmul>() != nullptr &&
      most_held_rows(graph[graph[id].operands[0]].type.columns(), gpu.shared_bytes) == 0)
    return "its rows are too long for shared memory";
  const auto state = [&] { return graph[graph[id].operands[0]].type.shape; };
  if (graph[id].as<ir::CausalConv>() != nullptr && state()[1].constant >= most_causal_taps)
    return fmt::format("it has more than {} taps", most_causal_taps);
  if (graph[id].as<ir::GatedDelta>() != nullptr && state()[2].constant > most_delta_key_size)
    return fmt::format("its keys are larger than {}", most_delta_key_size);
  return "";
}

Lowered lower(const ir::Graph& graph, const kit::Switches& switches, const Gpu& gpu) {
  StepBuilder steps(graph, switches, gpu);
  for (const kit::Group& group : steps.groups) {
    const ir::Node& node = graph[group.head];
    if (is_left_to_its_reader(steps, group.head)) continue;
    if (has_one_row(node.op) && !steps.is_done(group.result)) steps.use(name_of(node.op));
    const auto emit_known = [&]<class T>(const T& op) {
      if constexpr (HasKernel<T>) emit({{steps, group, group.result, node.operands}}, op);
    };
    if (!steps.is_done(group.result)) std::visit(emit_known, node.op);
    emit_halves(steps, group.result);
  }
  return steps.finish();
}

}  // namespace quern::cuda
