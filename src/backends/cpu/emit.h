// The steps for each op. An op with no overload of emit() is refused, so the two cannot disagree.
#pragma once

#include "backends/cpu/step_builder.h"

namespace quern::cpu {

// An op that always runs one kernel finds that row already in use; one with several names them itself.
struct Site {
  StepBuilder& steps;
  const kit::Group& group;
  ir::Id id;
  const std::vector<ir::Id>& in;

  const ir::Type& type(size_t operand) const { return steps.graph()[in[operand]].type; }
  const ir::Type& result() const { return steps.graph()[id].type; }
};

// These have their place before any step runs.
template <ir::Source T>
void emit(const Site& /*site*/, const T& /*op*/) {}

// emit_products.cpp
void emit(const Site& site, const ir::Matmul& op);
void emit(const Site& site, const ir::Conv& op);
void emit(const Site& site, const ir::DepthwiseConv& op);
void emit(const Site& site, const ir::Windows& op);
void emit(const Site& site, const ir::OverlapAdd& op);
void emit(const Site& site, const ir::Pool& op);

// emit_experts.cpp
void emit(const Site& site, const ir::ExpertMatmul& op);
void emit(const Site& site, const ir::MixExperts& op);
inline constexpr std::string_view expert_groups_row = "expert_matmul.groups";

// emit_recurrences.cpp
void emit(const Site& site, const ir::CausalConv& op);
void emit(const Site& site, const ir::GatedDelta& op);

// emit_rows.cpp
void emit(const Site& site, const ir::Reshape& op);
void emit(const Site& site, const ir::Slice& op);
void emit(const Site& site, const ir::Transpose& op);
void emit(const Site& site, const ir::Concat& op);
void emit(const Site& site, const ir::Unary& op);
void emit(const Site& site, const ir::Binary& op);
void emit(const Site& site, const ir::Reduce& op);
void emit(const Site& site, const ir::Gather& op);
void emit(const Site& site, const ir::TopK& op);
void emit(const Site& site, const ir::Take& op);
void emit(const Site& site, const ir::RmsNorm& op);
void emit(const Site& site, const ir::LayerNorm& op);

// emit_attention.cpp
void emit(const Site& site, const ir::Rotations& op);
void emit(const Site& site, const ir::Rope& op);
void emit(const Site& site, const ir::KvWrite& op);
void emit(const Site& site, const ir::Attention& op);
void emit(const Site& site, const ir::FullAttention& op);

// "matmul.row.q4_k"
std::string row_for(std::string_view kernel, const Format& format);
bool is_pointwise(const ir::Conv& op);

}  // namespace quern::cpu
