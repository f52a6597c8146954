// What every op means: scalar, in double precision, node by node, on weights in their file format.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace quern::reference {

class Interpreter {
 public:
  // `weights` holds the bytes of each of the graph's weights, and must outlive this.
  Interpreter(const ir::Graph& graph, std::span<const uint8_t* const> weights);

  // Sizes and indices must have passed ir::RunCheck.
  void run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs);

  struct CacheCell {
    std::vector<double> keys;
    std::vector<double> values;
  };
  using Cache = std::map<int64_t, CacheCell>;  // by slot

 private:
  ir::Graph graph_;  // with no composites
  std::span<const uint8_t* const> weights_;
  std::map<ir::Id, Cache> caches_;
};

}  // namespace quern::reference
