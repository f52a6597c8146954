#include "backends/kit/fusion.h"

#include <fmt/core.h>

#include <array>

namespace quern::kit {
namespace {

using ir::Id;

// How far along the epilogue a group is. A part can join only after the parts before it.
enum class Stage : uint8_t { bare, bias, activation, gate, residual, last_activation };
constexpr std::array stage_names = {"", "bias", "activation", "gate", "residual", "last_activation"};

std::string row_name(std::string_view op, Stage stage) {
  return fmt::format("fuse.{}.{}", op, stage_names[static_cast<size_t>(stage)]);
}

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const Switches& switches, const GateRule& can_gate)
      : graph_(graph),
        switches_(switches),
        can_gate_(can_gate),
        readers_(graph.size()),
        stages_(graph.size()) {
    for (Id id = 0; id < graph.size(); ++id) {
      for (const Id operand : graph[id].operands) ++readers_[operand];
      groups_.push_back({id, id});
    }
    for (const Id output : graph.outputs()) ++readers_[output];
  }

  std::vector<Group> run() {
    for (Id id = 0; id < graph_.size(); ++id) {
      const std::vector<Id>& in = graph_[id].operands;
      if (const auto* unary = graph_[id].as<ir::Unary>()) {
        if (join(in[0], id, Stage::activation)) {
          groups_[id].epilogue.activation = unary->function;
        } else if (join(in[0], id, Stage::last_activation)) {
          groups_[id].epilogue.last_activation = unary->function;
        }
      } else if (const auto* binary = graph_[id].as<ir::Binary>()) {
        if (!join_binary(id, binary->function, in[0], in[1])) join_binary(id, binary->function, in[1], in[0]);
      }
    }
    std::erase_if(groups_, [&](const Group& group) { return readers_[group.result] == absorbed; });
    return std::move(groups_);
  }

 private:
  static constexpr int absorbed = -1;

  const ir::Node& head(Id id) const { return graph_[groups_[id].head]; }

  // Makes `id` the end of the chain's group, if the device has that fusion.
  bool join(Id chain, Id id, Stage stage) {
    if (readers_[chain] != 1 || stages_[chain] >= stage || graph_[chain].type != graph_[id].type)
      return false;
    const std::optional<KernelId> fusion = switches_.usable(row_name(name_of(head(chain).op), stage));
    if (!fusion || (stage == Stage::last_activation && stages_[chain] != Stage::residual)) return false;
    readers_[chain] = absorbed;
    stages_[id] = stage;
    groups_[id] = groups_[chain];
    groups_[id].result = id;
    groups_[id].fusions.push_back(*fusion);
    return true;
  }

  bool is_gate_for(Id chain, Id other) const {
    const auto format = [&](const ir::Node& product) {
      return graph_[product.operands[1]].as<ir::Weight>()->format;
    };
    const ir::Node& first = head(chain);
    const std::vector<Id>& in = graph_[other].operands;
    const bool of_experts = first.as<ir::ExpertMatmul>() != nullptr;
    return (of_experts || first.as<ir::Matmul>() != nullptr) &&
           graph_[other].op.index() == first.op.index() && readers_[other] == 1 &&
           in[0] == first.operands[0] && (!of_experts || in[2] == first.operands[2]) &&
           (!can_gate_ || can_gate_(*format(head(chain)), *format(graph_[other])));
  }

  bool join_binary(Id id, ir::Binary::Function function, Id chain, Id other) {
    const ir::Type& type = graph_[id].type;
    const bool same_shape = graph_[other].type == type;
    const bool adds = function == ir::Binary::Function::add;
    if (adds && graph_[other].type.shape == ir::Shape{type.columns()} && join(chain, id, Stage::bias)) {
      groups_[id].epilogue.bias = other;
    } else if (adds && same_shape && join(chain, id, Stage::residual)) {
      groups_[id].epilogue.residual = other;
    } else if (function == ir::Binary::Function::multiply && same_shape && is_gate_for(chain, other) &&
               join(chain, id, Stage::gate)) {
      groups_[id].epilogue.multiplier = graph_[other].operands[1];
      readers_[other] = absorbed;
    } else {
      return false;
    }
    return true;
  }

  const ir::Graph& graph_;
  const Switches& switches_;
  const GateRule& can_gate_;
  std::vector<int> readers_;
  std::vector<Stage> stages_;
  std::vector<Group> groups_;
};

}  // namespace

void add_fusions(KernelTable& table, std::string_view op) {
  for (const Stage stage :
       {Stage::bias, Stage::activation, Stage::gate, Stage::residual, Stage::last_activation}) {
    const bool suits = op == ir::ExpertMatmul::name ? stage == Stage::activation || stage == Stage::gate
                       : op == ir::MixExperts::name ? stage == Stage::residual
                                                    : stage != Stage::gate || op == ir::Matmul::name;
    if (suits) table.add(row_name(op, stage), std::string(op), QUERN_ROLE_FUSION);
  }
}

std::vector<Group> fuse(const ir::Graph& graph, const Switches& switches, const GateRule& can_gate) {
  return Fuser(graph, switches, can_gate).run();
}

}  // namespace quern::kit
