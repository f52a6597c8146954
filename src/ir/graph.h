#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/ops.h"

namespace quern::ir {

struct Node {
  Op op;
  std::vector<Id> operands;  // earlier nodes
  Type type;

  // An op's extension counts as that op.
  template <class T>
  const T* as() const {
    if constexpr (requires { typename T::Extension; }) {
      if (const T* extension = std::get_if<typename T::Extension>(&op)) return extension;
    }
    return std::get_if<T>(&op);
  }
};

// Immutable and verified: only a Builder makes one.
class Graph {
 public:
  const std::string& name() const { return name_; }
  std::span<const std::string> symbols() const { return symbols_; }
  Id size() const { return static_cast<Id>(nodes_.size()); }
  const Node& operator[](Id id) const { return nodes_[id]; }
  std::span<const Id> inputs() const { return inputs_; }
  std::span<const Id> weights() const { return weights_; }
  std::span<const Id> outputs() const { return outputs_; }

 private:
  friend class Builder;
  Graph() = default;

  std::string name_;
  std::vector<std::string> symbols_;
  std::vector<Node> nodes_;
  std::vector<Id> inputs_;
  std::vector<Id> weights_;
  std::vector<Id> outputs_;
};

// A message shows no more of a node's operands.
inline constexpr size_t most_shown_operands = 8;

// "%7 = matmul(%5, %6 blk.0.attn_q.weight): floats[$0, 576]"
std::string describe(const Graph& graph, Id id);

}  // namespace quern::ir
