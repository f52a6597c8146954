#include "reference/interpreter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "ir/composites.h"
#include "quant/codec.h"

namespace quern::reference {
namespace {

using Numbers = std::vector<double>;

// A value during one run.
struct Slot {
  const ir::Node* node = nullptr;
  Numbers numbers;               // floats or indices
  const void* source = nullptr;  // of an input or a weight
  Interpreter::Cache* cache = nullptr;

  int64_t columns() const { return node->type.columns(); }
  int64_t index(int64_t place) const { return static_cast<int64_t>(numbers[place]); }

  Numbers row(int64_t index) const {
    if (node->type.kind != ir::Kind::weight) {
      return {numbers.begin() + index * columns(), numbers.begin() + (index + 1) * columns()};
    }
    return decoded(index * columns(), columns());
  }

  Numbers decoded(int64_t first, int64_t count) const {
    const Format& format = *node->as<ir::Weight>()->format;
    std::vector<float> values(count);
    decode(format,
           {static_cast<const uint8_t*>(source) + format.bytes_for(first),
            static_cast<size_t>(format.bytes_for(count))},
           values);
    return {values.begin(), values.end()};
  }
};

double evaluate(ir::Unary::Function function, double x) {
  using enum ir::Unary::Function;
  switch (function) {
    case silu: return x / (1 + std::exp(-x));
    case gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case exp: return std::exp(x);
    case rsqrt: return 1 / std::sqrt(x);
  }
  return NAN;
}

double evaluate(ir::Binary::Function function, double a, double b) {
  using enum ir::Binary::Function;
  switch (function) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
  }
  return NAN;
}

// Fills `out`, whose numbers are already as many as its type says, and zero.
struct Evaluation {
  std::vector<const Slot*> in;
  Slot& out;

  int64_t count() const { return std::ssize(out.numbers); }
  int64_t rows() const { return count() / out.columns(); }

  void operator()(const ir::Input& op) const {
    if (op.kind == ir::Kind::indices) {
      std::copy_n(static_cast<const int32_t*>(out.source), count(), out.numbers.begin());
    } else {
      std::copy_n(static_cast<const float*>(out.source), count(), out.numbers.begin());
    }
  }

  void operator()(const ir::Weight& op) const {
    if (op.kind == ir::Kind::floats) out.numbers = out.decoded(0, count());
  }

  void operator()(const ir::Constant& op) const { out.numbers.assign(op.values.begin(), op.values.end()); }
  void operator()(const ir::KvCache& /*op*/) const {}
  void operator()(const ir::Reshape& /*op*/) const { out.numbers = in[0]->numbers; }

  void operator()(const ir::Unary& op) const {
    for (int64_t i = 0; i < count(); ++i) out.numbers[i] = evaluate(op.function, in[0]->numbers[i]);
  }

  void operator()(const ir::Binary& op) const {
    const Numbers& b = in[1]->numbers;
    const int64_t repeats = out.columns() / in[1]->columns();
    for (int64_t i = 0; i < count(); ++i) {
      out.numbers[i] = evaluate(op.function, in[0]->numbers[i], b[i / repeats % std::ssize(b)]);
    }
  }

  void operator()(const ir::Reduce& op) const {
    for (int64_t row = 0; row < rows(); ++row) {
      const Numbers x = in[0]->row(row);
      out.numbers[row] = op.function == ir::Reduce::Function::sum ? std::accumulate(x.begin(), x.end(), 0.0)
                                                                  : std::ranges::max(x);
    }
  }

  void operator()(const ir::Matmul& /*op*/) const {
    for (int64_t column = 0; column < out.columns() && rows() > 0; ++column) {
      const Numbers weights = in[1]->row(column);
      for (int64_t row = 0; row < rows(); ++row) {
        const double* x = &in[0]->numbers[row * in[0]->columns()];
        out.numbers[row * out.columns() + column] =
            std::inner_product(weights.begin(), weights.end(), x, 0.0);
      }
    }
  }

  void operator()(const ir::Gather& /*op*/) const {
    for (int64_t row = 0; row < rows(); ++row) {
      std::ranges::copy(in[0]->row(in[1]->index(row)), &out.numbers[row * out.columns()]);
    }
  }

  void operator()(const ir::Slice& op) const {
    for (int64_t i = 0; i < count(); ++i) {
      out.numbers[i] = in[0]->numbers[i / op.count * in[0]->columns() + op.first + i % op.count];
    }
  }

  void operator()(const ir::Rotations& op) const {
    for (int64_t i = 0; i < count(); ++i) {
      const double angle = in[0]->numbers[i / out.columns()] * op.frequencies[i % out.columns() / 2];
      out.numbers[i] = i % 2 == 0 ? std::cos(angle) : std::sin(angle);
    }
  }

  void operator()(const ir::Rope& /*op*/) const {
    out.numbers = in[0]->numbers;
    const int64_t heads = out.node->type.shape[1].constant;
    for (int64_t row = 0; row < rows(); ++row) {
      const Numbers turns = in[1]->row(row / heads);
      const Numbers x = in[0]->row(row);
      for (size_t i = 0; i < turns.size(); i += 2) {
        out.numbers[row * out.columns() + i] = x[i] * turns[i] - x[i + 1] * turns[i + 1];
        out.numbers[row * out.columns() + i + 1] = x[i] * turns[i + 1] + x[i + 1] * turns[i];
      }
    }
  }

  void operator()(const ir::KvWrite& /*op*/) const {
    out.cache = in[0]->cache;
    const int64_t width = out.node->type.inner();
    for (int64_t token = 0; token < std::ssize(in[3]->numbers); ++token) {
      const double* keys = &in[1]->numbers[token * width];
      const double* values = &in[2]->numbers[token * width];
      (*out.cache)[in[3]->index(token)] = {{keys, keys + width}, {values, values + width}};
    }
  }

  void operator()(const ir::Attention& op) const {
    const int64_t heads = in[0]->node->type.shape[1].constant;
    const int64_t group = heads / in[1]->node->type.shape[1].constant;
    const int64_t size = in[0]->columns();
    for (int64_t row = 0; row < rows() * heads; ++row) {
      const Numbers query = in[0]->row(row);
      const int64_t offset = row % heads / group * size;
      const std::vector<const Interpreter::CacheCell*> cells = cells_seen(op, row / heads);
      Numbers weights;
      for (const auto* cell : cells) {
        weights.push_back(op.scale *
                          std::inner_product(query.begin(), query.end(), &cell->keys[offset], 0.0));
      }
      const double highest = cells.empty() ? 0 : std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp(weight - highest);
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (size_t cell = 0; cell < cells.size(); ++cell) {
        for (int64_t i = 0; i < size; ++i) {
          out.numbers[row * size + i] += weights[cell] / total * cells[cell]->values[offset + i];
        }
      }
    }
  }

  std::vector<const Interpreter::CacheCell*> cells_seen(const ir::Attention& op, int64_t token) const {
    std::vector<const Interpreter::CacheCell*> cells;
    for (int64_t seen = op.first_seen(in[2]->index(token)); seen <= in[2]->index(token); ++seen) {
      const int64_t page = in[4]->index(in[3]->index(token) + seen / ir::page_tokens);
      const auto cell = in[1]->cache->find(page * ir::page_tokens + seen % ir::page_tokens);
      if (cell == in[1]->cache->end()) {
        fail(Code::invalid_argument, "attention reads position {}, which was never written", seen);
      }
      cells.push_back(&cell->second);
    }
    return cells;
  }

  template <ir::Composite T>
  void operator()(const T& /*op*/) const {
    fail(Code::internal, "{} was not expanded", T::name);
  }
};

ir::Graph without_composites(ir::Graph graph) {
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (!is_composite(graph[id].op)) continue;
    graph = expand_composites(graph, [](ir::Id) { return true; });
    id = -1;
  }
  return graph;
}

}  // namespace

Interpreter::Interpreter(const ir::Graph& graph, std::span<const uint8_t* const> weights)
    : graph_(without_composites(graph)), weights_(weights) {}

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
    Evaluation evaluation{{}, slots[id]};
    slots[id].node = &node;
    if (node.as<ir::KvCache>() != nullptr) slots[id].cache = &caches_[id];
    if (node.type.kind == ir::Kind::floats || node.type.kind == ir::Kind::indices) {
      slots[id].numbers.resize(node.type.elements(sizes));
    }
    for (const ir::Id operand : node.operands) evaluation.in.push_back(&slots[operand]);
    std::visit(evaluation, node.op);
    for (const ir::Id operand : node.operands) {
      if (last_reader[operand] == id) slots[operand].numbers = Numbers();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::ranges::transform(slots[graph_.outputs()[i]].numbers, static_cast<float*>(outputs[i]),
                           [](double number) { return static_cast<float>(number); });
  }
}

}  // namespace quern::reference
