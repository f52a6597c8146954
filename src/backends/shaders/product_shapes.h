// The shapes in which products are cut into workgroups. The numbers were tuned on an H100.
#pragma once

#include "backends/shaders/launch.h"
#include "backends/shaders/packing.h"

namespace quern::shaders {

// The format's constants come before these, of which there are up to four.
Kernel kernel_for(std::string shader, const Format& format, std::initializer_list<int64_t> constants = {});

// For a few tokens.
struct RowsShape {
  // With `gated`, a workgroup reads the same rows of two weights.
  RowsShape(const Matrix& matrix, bool dot, bool gated, const Abilities& device);

  int64_t groups(int64_t tokens, int64_t rows) const;

  Kernel kernel;
  int64_t results;      // of a workgroup, in each round
  int64_t most_groups;  // for a token
};

// How many tokens are multiplied.
enum class Method : uint8_t { floats, f16, dot, matrices, tensors };

struct Tiling {
  Kernel kernel;
  int64_t tokens, rows;

  int64_t groups(int64_t all_tokens, int64_t all_rows) const {
    return divide_up(all_tokens, tokens) * divide_up(all_rows, rows);
  }
};

// For `tokens` with each of so many matrices.
Tiling best_tiling(Method method, const Matrix& matrix, int64_t tokens, const Abilities& device,
                   int64_t matrices = 1);

}  // namespace quern::shaders
