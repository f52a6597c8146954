// The steps for each op. An op with no overload of emit() is refused, so the two cannot disagree.
#pragma once

#include "backends/shaders/step_builder.h"

namespace quern::shaders {

struct Site : kit::Site<StepBuilder> {
  Step& add(std::function<void(Frame&)> launch) const { return steps.add(id, std::move(launch)); }
  // Uses the row `name`.subgroup, or else `name`. Gives the ending of the shader's name.
  std::string use_best_sums(const std::string& name) const {
    if (steps.use_if_on(name + ".subgroup")) return "_subgroup";
    steps.use(name);
    return "";
  }
};

inline constexpr uint32_t no_function = 0xFF;
inline constexpr int64_t most_head_size = 512;
inline constexpr int64_t most_causal_taps = 4;
inline constexpr int64_t most_delta_key_size = 128;

// As slang/epilogue.slang has them.
enum EndingPart : uint8_t {
  is_known = 1,
  with_whole_fours = 2,
  with_bias = 4,
  with_residual = 8,
  with_multiplier = 16,
  with_turns = 32,
  with_slots = 64,
  with_order = 128,
};
inline uint32_t part_if(bool wanted, EndingPart part) { return wanted ? part : 0; }

struct Epilogue {
  Epilogue() = default;
  Epilogue(StepBuilder& steps, const kit::Group& group);

  // For Kernel::ending, with a result of this width.
  uint32_t ending(int64_t width) const;
  // For these rows of a result of this width.
  void push(Launch& launch, Range rows, int64_t width, const Operand& y) const;

  int bias = kit::no_buffer, residual = kit::no_buffer;
  uint32_t activation = no_function, last_activation = no_function;
};

// Where a product's results go: perhaps turned, and perhaps straight into a cache.
struct Destination {
  Destination() = default;
  // Absorbs the nodes on the way.
  Destination(StepBuilder& steps, const kit::Group& group);

  Operand operand(const Frame& frame, Range tokens, Range rows, int64_t width) const;
  // Its part of slang/product.slang's Product.
  void push(Launch& launch, const Frame& frame, Range tokens) const;

  ir::Id node = ir::no_value;
  int y = kit::no_buffer, turns = kit::no_buffer, slots = kit::no_buffer;
  int64_t head_size = 1, turned_columns = 0;
  ir::Dim pages;
  bool of_keys = false;
};

template <ir::Source T>
void emit(const Site& /*site*/, const T& /*op*/) {}
inline void emit(const Site& site, const ir::Reshape& /*op*/) { site.steps.alias(site.id, site.in[0]); }

// emit_products.cpp
void emit(const Site& site, const ir::Matmul& op);
void emit(const Site& site, const ir::ExpertMatmul& op);
// Up to this many tokens, a product reads its weight once for each.
inline constexpr int64_t few_tokens = 8;
// Whether, for a few tokens, the norm's readers work it out themselves.
bool is_left_to_products(const StepBuilder& steps, ir::Id norm);

// emit_rows.cpp
void emit(const Site& site, const ir::RmsNorm& op);
void emit(const Site& site, const ir::LayerNorm& op);
void emit(const Site& site, const ir::Softmax& op);
void emit(const Site& site, const ir::Reduce& op);
void emit(const Site& site, const ir::TopK& op);
void emit(const Site& site, const ir::Take& op);
void emit(const Site& site, const ir::Gather& op);
void emit(const Site& site, const ir::MixExperts& op);

// emit_elements.cpp
void emit(const Site& site, const ir::Unary& op);
void emit(const Site& site, const ir::Binary& op);
void emit(const Site& site, const ir::Slice& op);
void emit(const Site& site, const ir::Transpose& op);
void emit(const Site& site, const ir::Concat& op);
// From the start of one buffer to these words of another.
void copy_words(Frame& frame, int from, int to, Range words);

// emit_recurrences.cpp
void emit(const Site& site, const ir::CausalConv& op);
void emit(const Site& site, const ir::GatedDelta& op);

// emit_windows.cpp
void emit(const Site& site, const ir::DepthwiseConv& op);
void emit(const Site& site, const ir::Windows& op);
void emit(const Site& site, const ir::OverlapAdd& op);

// emit_attention.cpp
void emit(const Site& site, const ir::Rotations& op);
void emit(const Site& site, const ir::Rope& op);
void emit(const Site& site, const ir::KvWrite& op);
void emit(const Site& site, const ir::Attention& op);
void emit(const Site& site, const ir::FullAttention& op);

}  // namespace quern::shaders
