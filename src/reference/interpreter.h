// Runs a graph node by node.
#pragma once

#include "reference/evaluate.h"

namespace quern::reference {

class Interpreter {
 public:
  // The graph has no composites. `weights` holds the bytes of each of its weights. Both must outlive this.
  Interpreter(const ir::Graph& graph, std::span<const uint8_t* const> weights, int threads);

  // Sizes and indices must have passed ir::RunCheck.
  void run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs);

 private:
  const ir::Graph& graph_;
  std::span<const uint8_t* const> weights_;
  int threads_;
  std::map<ir::Id, Cache> caches_;
};

}  // namespace quern::reference
