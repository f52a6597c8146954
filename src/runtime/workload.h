// A graph with the data to try it on: what `plan`, `verify` and `check` need to know of any model.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace quern {

// An input's or an output's elements, in the member of its kind.
struct Array {
  std::vector<float> floats;
  std::vector<int32_t> indices;

  const void* data() const {
    return indices.empty() ? static_cast<const void*>(floats.data()) : indices.data();
  }
  size_t size() const { return floats.size() + indices.size(); }
};

struct RunData {
  std::string label;  // "a prompt of 1,100 tokens"
  std::vector<int64_t> sizes;
  std::vector<Array> inputs;
};

struct Workload {
  ir::Graph graph;
  std::vector<int64_t> bounds;  // of the instance that the user would get
  // Short and long runs, in order, for one instance whose bounds are their largest sizes.
  std::vector<RunData> runs;
};

}  // namespace quern
