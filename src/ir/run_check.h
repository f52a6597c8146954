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

 private:
  const Graph* graph_;
  std::vector<int64_t> bounds_;
  std::vector<Dim> cache_sizes_;  // a cache never changes size, so these symbols stay at their bounds
  std::vector<Id> users_;         // of indices; of those that would make the same check, only the first
};

}  // namespace quern::ir
