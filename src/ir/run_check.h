// What the verifier cannot know until a run: sizes and indices. Kernels trust both once they pass here.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace quern::ir {

void check_bounds(const Graph& graph, Sizes bounds);

class RunCheck {
 public:
  // The graph must outlive this.
  RunCheck(const Graph& graph, Sizes bounds);
  void operator()(Sizes sizes, std::span<const void* const> inputs) const;
  // The first part of that, after which the inputs' shapes can be worked out.
  void check_sizes(Sizes sizes) const;

 private:
  const Graph* graph_;
  std::vector<int64_t> bounds_;
  std::vector<int64_t> least_;  // what is kept never changes size, so its symbol stays at its bound
  std::vector<Id> shortened_;   // values that too small a symbol would leave with too few rows
  // Ops that read an input's indices, and what those pick from. Of any that make the same check, the first.
  std::vector<std::pair<Id, Dim>> users_;
};

}  // namespace quern::ir
