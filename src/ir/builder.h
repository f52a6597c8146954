// Makes graphs, verifying each node as it is added. Model code uses the functions at the end.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace quern::ir {

inline constexpr Id most_nodes = 1 << 16;

class Builder;

// A value of a graph under construction. It is valid as long as its builder.
struct Value {
  Builder* builder = nullptr;
  Id id = no_value;

  Type type() const;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Dim symbol(std::string label);
  // Fails with the op, its operands and the rule that they break.
  Value add(Op op, std::span<const Value> operands);
  Value add(Op op, std::initializer_list<Value> operands = {}) {
    return add(std::move(op), std::span(operands.begin(), operands.size()));
  }
  Graph finish(std::span<const Value> outputs) const;
  Graph finish(std::initializer_list<Value> outputs) const {
    return finish(std::span(outputs.begin(), outputs.size()));
  }

  const Type& type_of(Value value) const;

 private:
  void verify_shape(const Shape& shape) const;

  Graph graph_;
  std::vector<bool> overwritten_;  // for each value: is it a cache that has a newer version?
};

inline Type Value::type() const { return builder->type_of(*this); }

template <class... Rest>
Value apply(Op op, Value first, Rest... rest) {
  return first.builder->add(std::move(op), {first, rest...});
}

inline Value operator+(Value a, Value b) { return apply(Binary{Binary::Function::add}, a, b); }
inline Value operator-(Value a, Value b) { return apply(Binary{Binary::Function::subtract}, a, b); }
inline Value operator*(Value a, Value b) { return apply(Binary{Binary::Function::multiply}, a, b); }
inline Value operator/(Value a, Value b) { return apply(Binary{Binary::Function::divide}, a, b); }
inline Value operator+(Value a, float b) { return a + a.builder->add(Constant{{b}}); }
inline Value operator/(Value a, float b) { return a / a.builder->add(Constant{{b}}); }

inline Value silu(Value x) { return apply(Unary{Unary::Function::silu}, x); }
inline Value gelu_tanh(Value x) { return apply(Unary{Unary::Function::gelu_tanh}, x); }
inline Value exp(Value x) { return apply(Unary{Unary::Function::exp}, x); }
inline Value rsqrt(Value x) { return apply(Unary{Unary::Function::rsqrt}, x); }
inline Value sum(Value x) { return apply(Reduce{Reduce::Function::sum}, x); }
inline Value max(Value x) { return apply(Reduce{Reduce::Function::max}, x); }
inline Value matmul(Value x, Value weight) { return apply(Matmul{}, x, weight); }
inline Value gather(Value table, Value indices) { return apply(Gather{}, table, indices); }
inline Value reshape(Value x, Shape shape) { return apply(Reshape{std::move(shape)}, x); }
inline Value slice(Value x, int64_t first, int64_t count) { return apply(Slice{first, count}, x); }
inline Value rope(Value x, Value rotations) { return apply(Rope{}, x, rotations); }
inline Value softmax(Value x) { return apply(Softmax{}, x); }

}  // namespace quern::ir
