// Each op's shape rule. The builder adds the op's name and operands to a rule's complaint.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/ops.h"

namespace quern::ir {
namespace {

void require(bool condition, std::string_view rule) {
  if (!condition) fail(Code::invalid_argument, "{}", rule);
}

void require_kinds(Operands in, std::initializer_list<Kind> kinds) {
  require(in.size() == kinds.size(), "it takes another number of operands");
  require(std::ranges::equal(in, kinds, {}, &Type::kind), "an operand is of the wrong kind");
  for (const Type& type : in) {
    require(type.kind != Kind::floats || type.shape.back().fixed(), "a row's length must be a constant");
  }
}

Type with_columns(Type type, int64_t columns) {
  type.shape.back() = columns;
  return type;
}

void require_one_per_token(const Type& indices, const Type& tensor) {
  require(indices.shape == Shape{tensor.shape[0]}, "it needs one index for each token");
}

Type normalised(Operands in, float epsilon) {
  require(std::isfinite(epsilon) && epsilon >= 0, "epsilon must be finite and not negative");
  for (const Type& row : in.subspan(1)) {
    require(row.shape == Shape{in[0].shape.back()}, "gain and bias must be as long as a row");
  }
  return in[0];
}

}  // namespace

Type Input::infer(Operands in) const {
  require_kinds(in, {});
  require(kind == Kind::floats || (kind == Kind::indices && shape.size() == 1),
          "an input is floats, or a list of indices");
  return {kind, shape};
}

Type Weight::infer(Operands in) const {
  require_kinds(in, {});
  require(kind == Kind::floats || (kind == Kind::weight && shape.size() == 2),
          "a weight is a matrix, or is decoded to floats");
  require(!shape.empty() && shape[0].fixed(), "a weight's shape must be constant");
  require(format != nullptr && shape.back().constant % format->block_values == 0,
          "a row must hold whole blocks of a known format");
  return {kind, shape};
}

Type Constant::infer(Operands in) const {
  require_kinds(in, {});
  return {Kind::floats, {std::ssize(values)}};
}

Type KvCache::infer(Operands in) const {
  require_kinds(in, {});
  require(shape.size() == 3, "a cache's shape is pages, heads and head size");
  require(shape[1].constant <= 4096 && shape[2].constant <= 4096, "heads and head size are at most 4,096");
  return {Kind::kv_cache, shape};
}

Type Unary::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(function <= Function::last, "the function is unknown");
  return in[0];
}

Type Binary::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats});
  require(function <= Function::last, "the function is unknown");
  const Shape& b = in[1].shape;
  require(
      b == in[0].shape || b == Shape{in[0].columns()} || b == with_columns(in[0], 1).shape || b == Shape{1},
      "the second operand must have the first's shape, or be a row, a number per row or one number");
  return in[0];
}

Type Reduce::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(function <= Function::last, "the function is unknown");
  return with_columns(in[0], 1);
}

Type Matmul::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::weight});
  require(in[0].columns() == in[1].columns(), "the rows of the input and the weight must be equally long");
  return with_columns(in[0], in[1].shape[0].constant);
}

Type Gather::infer(Operands in) const {
  require_kinds(in, {!in.empty() && in[0].kind == Kind::weight ? Kind::weight : Kind::floats, Kind::indices});
  require(in[0].rank() == 2, "the table must be a matrix");
  return {Kind::floats, {in[1].shape[0], in[0].shape[1]}};
}

Type Reshape::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(!shape.empty() && shape[0].symbol == in[0].shape[0].symbol, "a symbolic axis must stay as it is");
  int64_t left = in[0].inner() * std::max<int64_t>(in[0].shape[0].constant, 1);
  for (const Dim& dim : shape) {
    if (!dim.fixed()) continue;
    require(dim.constant > 0 && left % dim.constant == 0, "the number of elements must stay the same");
    left /= dim.constant;
  }
  require(left == 1, "the number of elements must stay the same");
  return {Kind::floats, shape};
}

Type Slice::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(first >= 0 && count > 0 && count <= in[0].columns() - first, "the range must lie inside a row");
  return with_columns(in[0], count);
}

Type Rotations::infer(Operands in) const {
  require_kinds(in, {Kind::indices});
  require(std::ranges::all_of(frequencies, [](float f) { return std::isfinite(f); }),
          "frequencies must be finite");
  return {Kind::floats, {in[0].shape[0], 2 * std::ssize(frequencies)}};
}

Type Rope::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats});
  require(in[0].rank() == 3 && in[1].rank() == 2 && in[0].shape[0] == in[1].shape[0],
          "it needs [tokens, heads, size] and a row of rotations for each token");
  require(in[1].columns() % 2 == 0 && in[1].columns() <= in[0].columns(), "the pairs must fit in a head");
  return in[0];
}

Type KvWrite::infer(Operands in) const {
  require_kinds(in, {Kind::kv_cache, Kind::floats, Kind::floats, Kind::indices});
  const Shape expected = {in[1].shape[0], in[0].shape[1], in[0].shape[2]};
  require(in[1].shape == expected && in[2].shape == expected, "keys and values must have the cache's heads");
  require_one_per_token(in[3], in[1]);
  return in[0];
}

Type Attention::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::kv_cache, Kind::indices, Kind::indices, Kind::indices});
  require(in[0].rank() == 3 && in[0].columns() == in[1].columns(), "queries must have the cache's head size");
  require(in[0].shape[1].constant % in[1].shape[1].constant == 0 && in[0].shape[1].constant <= 4096,
          "query heads must be a multiple of the cache's, and at most 4,096");
  require(std::isfinite(scale) && window >= 0, "the scale must be finite and the window not negative");
  require_one_per_token(in[2], in[0]);
  require_one_per_token(in[3], in[0]);
  return {Kind::floats, {in[0].shape[0], in[0].inner()}};
}

Type RmsNorm::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats});
  return normalised(in, epsilon);
}

Type LayerNorm::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats, Kind::floats});
  return normalised(in, epsilon);
}

Type Softmax::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  return in[0];
}

}  // namespace quern::ir
