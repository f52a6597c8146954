#include "backends/kit/fusion.h"

namespace quern::kit {
namespace {

using ir::Id;
using ir::no_value;

class Fuser {
 public:
  explicit Fuser(const ir::Graph& graph) : graph_(graph), readers_(graph.size()), products_(graph.size()) {
    for (Id id = 0; id < graph.size(); ++id) {
      for (const Id operand : graph[id].operands) ++readers_[operand];
    }
    for (const Id output : graph.outputs()) ++readers_[output];
  }

  std::vector<Group> run() {
    for (Id id = 0; id < graph_.size(); ++id) {
      const std::vector<Id>& in = graph_[id].operands;
      if (graph_[id].as<ir::Matmul>() != nullptr) {
        products_[id] = FusedProduct{in[0], in[1]};
      } else if (const auto* unary = graph_[id].as<ir::Unary>()) {
        join_activation(id, unary->function, in[0]);
      } else if (const auto* binary = graph_[id].as<ir::Binary>()) {
        if (!join_binary(id, binary->function, in[0], in[1])) join_binary(id, binary->function, in[1], in[0]);
      }
    }
    std::vector<Group> groups;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (readers_[id] != absorbed) groups.push_back({id, products_[id]});
    }
    return groups;
  }

 private:
  static constexpr int absorbed = -1;

  // How far along the formula a product is. A part can join only after the parts before it.
  enum class Stage : uint8_t { bare, biased, activated, multiplied, closed };

  Stage stage(Id id) const {
    const std::optional<FusedProduct>& product = products_[id];
    if (!product || readers_[id] != 1 || product->residual != no_value) return Stage::closed;
    if (product->multiplier != no_value) return Stage::multiplied;
    if (product->activation) return Stage::activated;
    return product->bias != no_value ? Stage::biased : Stage::bare;
  }

  FusedProduct product(Id id) const { return products_[id].value_or(FusedProduct{}); }

  FusedProduct& extend(Id chain, Id id) {
    readers_[chain] = absorbed;
    return products_[id].emplace(product(chain));
  }

  void join_activation(Id id, ir::Unary::Function function, Id chain) {
    if (stage(chain) <= Stage::biased) extend(chain, id).activation = function;
  }

  bool join_binary(Id id, ir::Binary::Function function, Id chain, Id other) {
    const ir::Type& type = graph_[id].type;
    if (stage(chain) == Stage::closed || graph_[chain].type != type) return false;
    const bool same_shape = graph_[other].type == type;
    if (function == ir::Binary::Function::add && same_shape) {
      extend(chain, id).residual = other;
    } else if (function == ir::Binary::Function::add && stage(chain) == Stage::bare &&
               graph_[other].type.shape == ir::Shape{type.columns()}) {
      extend(chain, id).bias = other;
    } else if (function == ir::Binary::Function::multiply && same_shape && stage(chain) <= Stage::activated &&
               stage(other) == Stage::bare && product(other).input == product(chain).input) {
      extend(chain, id).multiplier = product(other).weight;
      readers_[other] = absorbed;
    } else {
      return false;
    }
    return true;
  }

  const ir::Graph& graph_;
  std::vector<int> readers_;
  std::vector<std::optional<FusedProduct>> products_;
};

}  // namespace

std::vector<Group> fuse(const ir::Graph& graph) { return Fuser(graph).run(); }

}  // namespace quern::kit
