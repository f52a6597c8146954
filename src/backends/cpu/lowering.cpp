// The kernel table, and which of its rows each node needs.
#include "backends/cpu/lowering.h"

#include <algorithm>

#include "backends/cpu/emit.h"
#include "base/ascii.h"

namespace quern::cpu {
namespace {

template <class T>
concept HasKernel = requires(const Site& site, const T& op) { emit(site, op); };

bool has_kernel(const ir::Op& op) {
  return std::visit([]<class T>(const T&) { return HasKernel<T>; }, op);
}

// Any other op has one row, of its own full name.
template <class T>
concept HasSeveralRows =
    std::same_as<T, ir::Matmul> || std::same_as<T, ir::ExpertMatmul> || std::same_as<T, ir::Conv> ||
    std::derived_from<T, ir::Attention> || std::same_as<T, ir::FullAttention>;

// The first is the one that the node's step runs by default.
std::vector<std::string> rows_needed(const ir::Graph& graph, const ir::Node& node) {
  if (node.operands.empty()) return {};
  if (node.as<ir::Attention>() != nullptr) return {"attention.tile"};
  if (node.as<ir::FullAttention>() != nullptr) return {"full_attention.pack", "full_attention.tile"};
  const auto* conv = node.as<ir::Conv>();
  const bool of_experts = node.as<ir::ExpertMatmul>() != nullptr;
  if (conv == nullptr && !of_experts && node.as<ir::Matmul>() == nullptr) return {full_name_of(node.op)};
  const Format& format = *graph[node.operands[1]].as<ir::Weight>()->format;
  if (of_experts) return {std::string(expert_groups_row), row_for("expert_matmul", format)};
  if (conv != nullptr && !is_pointwise(*conv)) return {row_for("conv", format)};
  if (format.quantised()) return {row_for("matmul.tile", format), "quantise"};
  return {row_for("matmul.tile", format)};
}

}  // namespace

std::string row_for(std::string_view kernel, const Format& format) {
  return fmt::format("{}.{}", kernel, ascii_lower(format.name));
}

void add_kernels(kit::KernelTable& table, bool repack) {
  for (const Format* format : format::all) {
    const int32_t rounds = format->quantised() ? QUERN_ROUNDS_INPUT_TO_INT8 : QUERN_ROUNDS_NOTHING;
    table.add(row_for("matmul.row", *format), "matmul", QUERN_ROLE_KERNEL, rounds);
    table.add(row_for("matmul.tile", *format), "matmul", QUERN_ROLE_KERNEL, rounds);
    table.add(row_for("expert_matmul", *format), "expert_matmul", QUERN_ROLE_KERNEL, rounds);
    if (!format->quantised()) table.add(row_for("conv", *format), "conv");
  }
  table.add(std::string(expert_groups_row), "expert_matmul");
  table.add("conv.winograd", "conv");
  table.add_byte_cache();
  table.add("quantise", "matmul");  // it is the products that answer for this rounding
  for (const char* name : {"attention.tile", "attention.split", "attention.merge"}) {
    table.add(name, "attention", QUERN_ROLE_KERNEL, QUERN_ROUNDS_CACHE_TO_F16);
  }
  for (const char* name : {"full_attention.pack", "full_attention.tile"}) table.add(name, "full_attention");
  const auto add_plain = [&]<class T>(const T& op) {
    if constexpr (HasKernel<T> && requires { T::functions; }) {
      for (const char* function : T::functions) {
        const std::string name = fmt::format("{}.{}", T::name, function);
        table.add(name, name);
      }
    } else if constexpr (HasKernel<T> && !HasSeveralRows<T> && !ir::Source<T>) {
      table.add(std::string(op.name), std::string(op.name));
    }
  };
  for (const ir::Op& op : ir::all_ops()) std::visit(add_plain, op);

  for (const std::string_view op : {ir::Matmul::name, ir::Conv::name, ir::DepthwiseConv::name,
                                    ir::ExpertMatmul::name, ir::MixExperts::name})
    add_fusions(table, op);
  table.add("fuse.quantise", "matmul", QUERN_ROLE_FUSION);
  table.add(std::string(panels_layout), "matmul", QUERN_ROLE_LAYOUT, QUERN_ROUNDS_NOTHING,
            repack ? nullptr : "QUERN_CPU_REPACK is 0");
}

std::string refusal(const ir::Graph& graph, ir::Id id, const kit::Switches& switches) {
  const ir::Node& node = graph[id];
  if (!has_kernel(node.op)) return fmt::format("it has no kernel for {}", name_of(node.op));
  if (const auto* conv = node.as<ir::Conv>()) {
    if (conv->groups > 1) return "it convolves one group at a time";
    if (!is_pointwise(*conv) && graph[node.operands[1]].as<ir::Weight>()->format->quantised()) {
      return "a quantised weight needs its windows quantised first";
    }
  }
  if (node.as<ir::ByteKvCache>() != nullptr) return switches.refusal(kit::byte_cache_row);
  // An output that no kernel makes is copied, by the row that reshapes use.
  if (node.operands.empty() && std::ranges::count(graph.outputs(), id) > 0)
    return switches.refusal("reshape");
  for (const std::string& row : rows_needed(graph, node)) {
    if (std::string reason = switches.refusal(row); !reason.empty()) return reason;
  }
  return "";
}

Lowered lower(const ir::Graph& graph, const kit::Switches& switches, bool repack) {
  const std::vector<kit::Group> groups = kit::fuse(graph, switches);
  StepBuilder steps(graph, switches, groups, repack);
  for (const kit::Group& group : groups) {
    const ir::Node& node = graph[group.head];
    steps.begin(group.result);
    const std::vector<std::string> rows = rows_needed(graph, node);
    if (!rows.empty() && node.as<ir::Reshape>() == nullptr) steps.use(rows[0]);
    const auto emit_known = [&]<class T>(const T& op) {
      if constexpr (HasKernel<T>) emit({steps, group, group.result, node.operands}, op);
    };
    std::visit(emit_known, node.op);
    steps.complete(group.result);
  }
  return steps.finish();
}

}  // namespace quern::cpu
