#include "reference/interpreter.h"

#include <algorithm>

namespace quern::reference {

Interpreter::Interpreter(const ir::Graph& graph, std::span<const uint8_t* const> weights, int threads)
    : graph_(graph), weights_(weights), threads_(threads) {}

void Interpreter::run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs) {
  std::vector<Slot> slots(graph_.size());
  for (size_t i = 0; i < inputs.size(); ++i) slots[graph_.inputs()[i]].source = inputs[i];
  for (size_t i = 0; i < weights_.size(); ++i) slots[graph_.weights()[i]].source = weights_[i];
  std::vector<ir::Id> last_reader(graph_.size());
  for (ir::Id id = 0; id < graph_.size(); ++id) {
    for (const ir::Id operand : graph_[id].operands) last_reader[operand] = id;
  }
  for (const ir::Id output : graph_.outputs()) last_reader[output] = ir::no_value;

  for (ir::Id id = 0; id < graph_.size(); ++id) {
    const ir::Node& node = graph_[id];
    slots[id].node = &node;
    if (node.type.kept() && node.operands.empty()) slots[id].cache = &caches_[id];
    if (node.type.dense()) {
      slots[id].numbers.resize(node.type.elements(sizes));
    }
    std::vector<const Slot*> operands;
    operands.reserve(node.operands.size());
    for (const ir::Id operand : node.operands) operands.push_back(&slots[operand]);
    evaluate(operands, slots[id], sizes, threads_);
    for (const ir::Id operand : node.operands) {
      if (last_reader[operand] == id) slots[operand].numbers = Numbers();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Slot& slot = slots[graph_.outputs()[i]];
    const auto store = [&]<class T>(T* target) {
      std::ranges::transform(slot.numbers, target, [](double number) { return static_cast<T>(number); });
    };
    if (slot.node->type.kind == ir::Kind::indices) {
      store(static_cast<int32_t*>(outputs[i]));
    } else {
      store(static_cast<float*>(outputs[i]));
    }
  }
}

}  // namespace quern::reference
