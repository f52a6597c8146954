// Makes graphs, verifying each node as it is added. Model code uses the functions at the end.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace quern::ir {

inline constexpr Id most_nodes = 1 << 16;
inline constexpr size_t longest_label = 1024;  // each cut of a weight copies its label

class Builder;

// A value of a graph under construction. It is valid as long as its builder.
struct Value {
  Builder* builder = nullptr;
  Id id = no_value;

  Type type() const;
};

class Builder {
 public:
  explicit Builder(std::string name = "") { graph_.name_ = std::move(name); }
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Dim symbol(std::string label);
  // Fails with the op, its operands and the rule that they break. A slice, transpose or reshape of a weight
  // becomes a new weight.
  Value add(Op op, std::span<const Value> operands);
  Value add(Op op, std::initializer_list<Value> operands = {}) {
    return add(std::move(op), std::span(operands.begin(), operands.size()));
  }
  Graph finish(std::span<const Value> outputs) const;
  Graph finish(std::initializer_list<Value> outputs) const {
    return finish(std::span(outputs.begin(), outputs.size()));
  }

  const Node& node_of(Value value) const;

 private:
  void verify_shape(const Shape& shape) const;

  Graph graph_;
  std::vector<bool> overwritten_;  // for each value: is it a cache that has a newer version?
};

inline Type Value::type() const { return builder->node_of(*this).type; }

template <class... Rest>
Value apply(Op op, Value first, Rest... rest) {
  return first.builder->add(std::move(op), {first, rest...});
}

inline Value operator+(Value a, Value b) { return apply(Binary{Binary::Function::add}, a, b); }
inline Value operator-(Value a, Value b) { return apply(Binary{Binary::Function::subtract}, a, b); }
inline Value operator*(Value a, Value b) { return apply(Binary{Binary::Function::multiply}, a, b); }
inline Value operator/(Value a, Value b) { return apply(Binary{Binary::Function::divide}, a, b); }
inline Value maximum(Value a, Value b) { return apply(Binary{Binary::Function::maximum}, a, b); }
inline Value minimum(Value a, Value b) { return apply(Binary{Binary::Function::minimum}, a, b); }
inline Value operator+(Value a, float b) { return a + a.builder->add(Constant{{b}}); }
inline Value operator*(Value a, float b) { return a * a.builder->add(Constant{{b}}); }
inline Value operator/(Value a, float b) { return a / a.builder->add(Constant{{b}}); }

inline Value silu(Value x) { return apply(Unary{Unary::Function::silu}, x); }
inline Value gelu_tanh(Value x) { return apply(Unary{Unary::Function::gelu_tanh}, x); }
inline Value exp(Value x) { return apply(Unary{Unary::Function::exp}, x); }
inline Value rsqrt(Value x) { return apply(Unary{Unary::Function::rsqrt}, x); }
inline Value relu(Value x) { return apply(Unary{Unary::Function::relu}, x); }
inline Value gelu(Value x) { return apply(Unary{Unary::Function::gelu}, x); }
inline Value sigmoid(Value x) { return apply(Unary{Unary::Function::sigmoid}, x); }
inline Value tanh(Value x) { return apply(Unary{Unary::Function::tanh}, x); }
inline Value hard_swish(Value x) { return apply(Unary{Unary::Function::hard_swish}, x); }
inline Value hard_sigmoid(Value x) { return apply(Unary{Unary::Function::hard_sigmoid}, x); }

// Here a negative axis counts from the end.
inline int64_t axis_of(Value x, int64_t axis) { return axis < 0 ? axis + std::ssize(x.type().shape) : axis; }
inline Value sum(Value x, int64_t axis = -1) {
  return apply(Reduce{Reduce::Function::sum, axis_of(x, axis)}, x);
}
inline Value max(Value x, int64_t axis = -1) {
  return apply(Reduce{Reduce::Function::max, axis_of(x, axis)}, x);
}
inline Value mean(Value x, int64_t axis = -1) {
  return apply(Reduce{Reduce::Function::mean, axis_of(x, axis)}, x);
}
inline Value slice(Value x, int64_t first, int64_t count, int64_t axis = -1, int64_t step = 1) {
  return apply(Slice{axis_of(x, axis), first, count, step}, x);
}
inline Value concat(std::span<const Value> parts, int64_t axis = -1) {
  return parts[0].builder->add(Concat{axis_of(parts[0], axis)}, parts);
}

inline Value matmul(Value x, Value weight) { return apply(Matmul{}, x, weight); }
inline Value gather(Value table, Value indices) { return apply(Gather{}, table, indices); }
inline Value top_k(Value x, int64_t count) { return apply(TopK{count}, x); }
inline Value take(Value x, Value indices) { return apply(Take{}, x, indices); }
inline Value reshape(Value x, Shape shape) { return apply(Reshape{std::move(shape)}, x); }
inline Value transpose(Value x, std::vector<int64_t> order) { return apply(Transpose{std::move(order)}, x); }
inline Value rope(Value x, Value rotations) { return apply(Rope{}, x, rotations); }
inline Value softmax(Value x) { return apply(Softmax{}, x); }

}  // namespace quern::ir
