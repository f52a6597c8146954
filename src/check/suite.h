// The conformance suite's cases. An op with no add_cases() overload does not compile.
#pragma once

#include <fmt/core.h>

#include <functional>

#include "check/case.h"

namespace quern {

struct Recipe {
  enum class Use : uint8_t {
    thorough,  // also with each of its kernels switched off
    large,     // only with the device's own choice of kernels
    timed,     // for speed, and not for results
  };
  using Values = std::vector<ir::Value>;

  std::string op;  // its full name
  std::string name;
  Use use;
  const Format* format;  // of the weights that it is about, if any
  std::function<Values(CaseBuilder&)> build;

  Case make(uint32_t seed) const;
};

inline constexpr std::string_view random_graphs = "random";  // the op of cases that are about none

// For every op and function, in the order of the op list.
std::vector<Recipe> all_recipes();

// What add_cases() adds to.
struct Suite {
  using Build = std::function<Recipe::Values(CaseBuilder&)>;

  void add(std::string name, Build build, const Format* format = nullptr) {
    put(Recipe::Use::thorough, name, build, format);
  }
  void add_large(std::string name, Build build, const Format* format = nullptr) {
    put(Recipe::Use::large, name, build, format);
  }
  void add_timed(std::string name, Build build, const Format* format = nullptr) {
    put(Recipe::Use::timed, name, build, format);
  }
  void put(Recipe::Use use, std::string& name, Build& build, const Format* format);

  std::string op;
  std::vector<Recipe> recipes;
};

// Lengths at which kernels commonly change their method, and a large vocabulary's.
inline constexpr std::array<int64_t, 8> row_lengths = {1, 15, 33, 1023, 1024, 1025, 4097, 151936};

// cases_rows.cpp
void add_cases(Suite& suite, const ir::Input& op);
void add_cases(Suite& suite, const ir::Constant& op);
void add_cases(Suite& suite, const ir::Unary& op);
void add_cases(Suite& suite, const ir::Binary& op);
void add_cases(Suite& suite, const ir::Reduce& op);
void add_cases(Suite& suite, const ir::TopK& op);
void add_cases(Suite& suite, const ir::Take& op);
void add_cases(Suite& suite, const ir::Reshape& op);
void add_cases(Suite& suite, const ir::Slice& op);
void add_cases(Suite& suite, const ir::Transpose& op);
void add_cases(Suite& suite, const ir::Concat& op);
void add_cases(Suite& suite, const ir::GroupNorm& op);
void add_cases(Suite& suite, const ir::RmsNorm& op);
void add_cases(Suite& suite, const ir::LayerNorm& op);
void add_cases(Suite& suite, const ir::Softmax& op);

// cases_products.cpp
void add_cases(Suite& suite, const ir::Weight& op);
void add_cases(Suite& suite, const ir::Matmul& op);
void add_cases(Suite& suite, const ir::ExpertMatmul& op);
void add_cases(Suite& suite, const ir::MixExperts& op);
void add_cases(Suite& suite, const ir::Gather& op);
// Every choice of bias, activation, residual and last activation after make().
Recipe::Values with_each_epilogue(CaseBuilder& c, const std::function<ir::Value()>& make);

// cases_windows.cpp
void add_cases(Suite& suite, const ir::Windows& op);
void add_cases(Suite& suite, const ir::OverlapAdd& op);
void add_cases(Suite& suite, const ir::Conv& op);
void add_cases(Suite& suite, const ir::DepthwiseConv& op);
void add_cases(Suite& suite, const ir::ConvTranspose& op);
void add_cases(Suite& suite, const ir::Pool& op);

// cases_attention.cpp
void add_cases(Suite& suite, const ir::KvCache& op);
void add_cases(Suite& suite, const ir::Rotations& op);
void add_cases(Suite& suite, const ir::Rope& op);
void add_cases(Suite& suite, const ir::KvWrite& op);
void add_cases(Suite& suite, const ir::Attention& op);
void add_cases(Suite& suite, const ir::FullAttention& op);
void add_cases(Suite& suite, const ir::ByteKvCache& op);
void add_cases(Suite& suite, const ir::DampedAttention& op);

// cases_recurrences.cpp
void add_cases(Suite& suite, const ir::State& op);
void add_cases(Suite& suite, const ir::CausalConv& op);
void add_cases(Suite& suite, const ir::GatedDelta& op);

// cases_random.cpp
void add_random_graphs(Suite& suite);

}  // namespace quern
