// The steps for each op. An op with no overload of emit() is refused, so the two cannot disagree.
#pragma once

#include "backends/cuda/step_builder.h"

namespace quern::cuda {

struct Site : kit::Site<StepBuilder> {
  Step& add(std::function<void(const Frame&)> launch) const {
    return steps.add(id, made(), std::move(launch));
  }
};

struct EpilogueOperand {
  EpilogueOperand(StepBuilder& steps, const kit::Group& group)
      : parts(group.epilogue), bias(steps.read(parts.bias)), residual(steps.read(parts.residual)) {
    for (const kit::KernelId fusion : group.fusions) steps.use(fusion);
  }

  Epilogue at(const Frame& frame) const {
    const auto function = [](std::optional<ir::Unary::Function> given) {
      return given ? static_cast<Unary>(*given) : Unary::none;
    };
    return {frame.at(bias), frame.at(residual), function(parts.activation), function(parts.last_activation)};
  }

  kit::Epilogue parts;
  int bias, residual;
};

// The cache that a product's results can go straight into, turned on the way if they are keys.
struct CellsOperand {
  // If the result is only on its way to a cache, absorbs the nodes between, and otherwise stays empty.
  CellsOperand(StepBuilder& steps, const kit::Group& group);

  Cells at(const Frame& frame) const;

  Cells shape;
  int cache = kit::no_buffer, slots = kit::no_buffer, table = kit::no_buffer;
};

template <ir::Source T>
void emit(const Site& /*site*/, const T& /*op*/) {}
inline void emit(const Site& site, const ir::Reshape& /*op*/) { site.steps.alias(site.id, site.in[0]); }

// emit_products.cpp
void emit(const Site& site, const ir::Matmul& op);
void emit(const Site& site, const ir::ExpertMatmul& op);
void emit(const Site& site, const ir::MixExperts& op);
void emit(const Site& site, const ir::RmsNorm& op);
void emit(const Site& site, const ir::LayerNorm& op);
// Gives products the value in F16, unless its own kernel has.
void emit_halves(StepBuilder& steps, ir::Id id);

// emit_recurrences.cpp
void emit(const Site& site, const ir::CausalConv& op);
void emit(const Site& site, const ir::GatedDelta& op);

// emit_windows.cpp
void emit(const Site& site, const ir::DepthwiseConv& op);
void emit(const Site& site, const ir::Windows& op);
void emit(const Site& site, const ir::OverlapAdd& op);

// emit_elements.cpp
void emit(const Site& site, const ir::Unary& op);
void emit(const Site& site, const ir::Binary& op);
void emit(const Site& site, const ir::Reduce& op);
void emit(const Site& site, const ir::Gather& op);
void emit(const Site& site, const ir::TopK& op);
void emit(const Site& site, const ir::Take& op);
void emit(const Site& site, const ir::Slice& op);
void emit(const Site& site, const ir::Transpose& op);
void emit(const Site& site, const ir::Concat& op);

// emit_attention.cpp
void emit(const Site& site, const ir::Rotations& op);
void emit(const Site& site, const ir::Rope& op);
void emit(const Site& site, const ir::KvWrite& op);
void emit(const Site& site, const ir::Attention& op);
void emit(const Site& site, const ir::FullAttention& op);
// Whether the rope's one reader turns the numbers as it loads them.
bool is_left_to_its_reader(const StepBuilder& steps, ir::Id rope);

}  // namespace quern::cuda
