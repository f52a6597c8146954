// Each op's shape rule. The builder adds the op's name and operands to a rule's complaint.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/ops.h"
#include "ir/weight_view.h"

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

void require_function(const auto& op) {
  require(static_cast<size_t>(op.function) < op.functions.size(), "the function is unknown");
}

void require_axis(const Type& type, int64_t axis) {
  require(axis >= 0 && axis < std::ssize(type.shape), "there is no such axis");
}

Type with_axis(Type type, int64_t axis, Dim extent) {
  type.shape[axis] = extent;
  return type;
}

Type with_columns(const Type& type, Dim columns) {
  return with_axis(type, std::ssize(type.shape) - 1, columns);
}

void require_one_per_token(const Type& indices, const Type& tensor) {
  require(indices.shape == Shape{tensor.shape[0]} && indices.below == 0,
          "it needs an input with an index for each token");
}

void require_inside(const Type& indices, Dim extent) {
  require(indices.below == 0 || (extent.fixed() && indices.below <= extent.constant),
          "the indices could lie past the end of what they pick from");
}

// `x` with each of the window's axes changed by extent(that axis, its extent).
Type with_window(Type x, const Window& window, auto extent) {
  require(window.size() == 1 || window.size() == 2, "a window has one or two axes");
  require(x.rank() == window.size() + 1 || x.rank() == window.size() + 2,
          "the input is a batch axis or none, the window's axes, and channels");
  auto dim = x.shape.end() - 1 - std::ssize(window);
  for (const WindowAxis& axis : window) {
    const auto within = [](int64_t value, int64_t least) { return value >= least && value <= 1 << 16; };
    require(within(axis.size, 1) && within(axis.stride, 1) && within(axis.dilation, 1) &&
                within(axis.pad_before, 0) &&
                within(axis.pad_after, 1 - std::max(axis.stride, axis.dilation)),
            "a window's size, stride and dilation are 1 to 65,536, and its padding 0 to 65,536");
    *dim = extent(axis, *dim);
    require(!dim->fixed() || dim->constant > 0, "the window does not fit in the input");
    ++dim;
  }
  return x;
}

Type slid(const Type& x, const Window& window) {
  return with_window(x, window, [](const WindowAxis& axis, Dim extent) {
    require(axis.pad_after >= 0, "padding must not be negative");
    return (extent + (axis.pad_before + axis.pad_after - axis.reach())) / axis.stride + 1;
  });
}

Type spread(const Type& x, const Window& window) {
  return with_window(x, window, [](const WindowAxis& axis, Dim extent) {
    return (extent - 1) * axis.stride + (axis.reach() - axis.pad_before - axis.pad_after);
  });
}

void require_groups(int64_t groups, const Type& x, const Type& weight) {
  require(weight.rank() == 2, "the weight must be a matrix");
  require(groups >= 1 && x.columns() % groups == 0 && weight.shape[0].constant % groups == 0,
          "the groups must share the channels and the outputs equally");
  require(groups <= 4096 || groups == x.columns(), "there are at most 4,096 groups, or one for each channel");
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
  require(kind == Kind::floats || kind == Kind::indices, "an input is floats or indices");
  return {kind, shape};
}

Type Weight::infer(Operands in) const {
  require_kinds(in, {});
  require(kind == Kind::floats || kind == Kind::weight, "a weight keeps its format, or is decoded to floats");
  require(!shape.empty() && shape[0].fixed(), "a weight's shape must be constant");
  require(format != nullptr, "the format is unknown");
  verify_view(*this);
  return {kind, shape};
}

Type Constant::infer(Operands in) const {
  require_kinds(in, {});
  return {Kind::floats, {std::ssize(values)}};
}

Type KvCache::infer(Operands in) const {
  require_kinds(in, {});
  require(shape.size() == 3 && (shape[0].fixed() || shape[0] == Dim::of_symbol(shape[0].symbol)),
          "a cache's shape is pages (a constant or a plain symbol), heads and head size");
  require(shape[1].constant <= 4096 && shape[2].constant <= 4096, "heads and head size are at most 4,096");
  return {Kind::kv_cache, shape};
}

Type ByteKvCache::infer(Operands in) const {
  Type type = KvCache::infer(in);
  require(type.columns() % 32 == 0, "in 8 bits, the head size must be a multiple of 32");
  type.in_bytes = true;
  return type;
}

Type State::infer(Operands in) const {
  require_kinds(in, {});
  require(shape.size() >= 2 && (shape[0].fixed() || shape[0] == Dim::of_symbol(shape[0].symbol)),
          "a state's shape is slots (a constant or a plain symbol), and those of one slot");
  return {Kind::state, shape};
}

Type Unary::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require_function(*this);
  return in[0];
}

Type Binary::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats});
  require_function(*this);
  const Shape& b = in[1].shape;
  require(b.size() <= in[0].rank() && std::equal(b.rbegin(), b.rend(), in[0].shape.rbegin(),
                                                 [](Dim its, Dim first) { return its == first || its == 1; }),
          "counting from the last, each axis of the second operand must be the first's or 1");
  return in[0];
}

Type Reduce::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require_function(*this);
  require_axis(in[0], axis);
  return with_axis(in[0], axis, 1);
}

Type Matmul::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::weight});
  require(in[1].rank() == 2, "the weight must be a matrix");
  require(in[0].columns() == in[1].columns(), "the rows of the input and the weight must be equally long");
  return with_columns(in[0], in[1].shape[0]);
}

Type ExpertMatmul::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::weight, Kind::indices});
  require(in[0].rank() == 3 && in[1].rank() == 3 && in[2].rank() == 2 && in[0].shape[0] == in[2].shape[0] &&
              (in[0].shape[1] == 1 || in[0].shape[1] == in[2].shape[1]) && in[0].columns() == in[1].columns(),
          "it needs [tokens, 1 or k, columns], [experts, rows, columns] and [tokens, k]");
  require_inside(in[2], in[1].shape[0]);
  return {Kind::floats, {in[2].shape[0], in[2].shape[1], in[1].shape[1]}};
}

Type Gather::infer(Operands in) const {
  require_kinds(in, {!in.empty() && in[0].kind == Kind::weight ? Kind::weight : Kind::floats, Kind::indices});
  require(in[0].rank() == 2, "the table must be a matrix");
  require_inside(in[1], in[0].shape[0]);
  Shape shape = in[1].shape;
  shape.push_back(in[0].shape[1]);
  return {Kind::floats, shape};
}

Type TopK::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(count >= 1 && count <= in[0].columns() && in[0].columns() <= INT32_MAX,
          "a row must have that many values");
  return {Kind::indices, with_columns(in[0], count).shape, in[0].columns()};
}

Type Take::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::indices});
  require(in[1].shape.back().fixed() && with_columns(in[0], in[1].columns()).shape == in[1].shape,
          "it needs a row of indices for each row");
  require_inside(in[1], in[0].columns());
  return {Kind::floats, in[1].shape};
}

Type Reshape::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(!shape.empty() && shape.back().fixed(), "a row's length must be a constant");
  Dim elements = shape[0];
  for (const Dim& dim : std::span(shape).subspan(1)) {
    require(dim.fixed() && dim.constant > 0, "every axis but the outermost must be a positive constant");
    elements = elements * dim.constant;
  }
  require(elements == in[0].shape[0] * in[0].inner(), "the number of elements must stay the same");
  return {Kind::floats, shape};
}

Type Slice::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require_axis(in[0], axis);
  require(first >= 0 && step >= 1 && step <= most_elements,
          "the start must not be negative, and the step is positive");
  const Dim rest = (in[0].shape[axis] - first + (step - 1)) / step;
  require(rest.fixed() || count == 0, "a slice of a symbolic axis goes to its end");
  require(!rest.fixed() || (count >= 0 && rest.constant >= std::max<int64_t>(count, 1)),
          "the range must lie inside the axis");
  return with_axis(in[0], axis, count == 0 ? rest : count);
}

Type Transpose::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require(order.size() == in[0].rank(), "the order must name each axis once");
  Shape shape;
  for (const int64_t axis : order) {
    require_axis(in[0], axis);
    require(std::ranges::count(order, axis) == 1, "the order must name each axis once");
    shape.push_back(in[0].shape[axis]);
  }
  require(in[0].shape[0].fixed() || order[0] == 0, "a symbolic axis must stay outermost");
  return {Kind::floats, shape};
}

Type Concat::infer(Operands in) const {
  require(!in.empty(), "it takes at least one operand");
  int64_t extent = 0;
  for (const Type& part : in) {
    require_kinds({&part, 1}, {Kind::floats});
    require_axis(part, axis);
    require(part.shape[axis].fixed() && with_axis(part, axis, 1) == with_axis(in[0], axis, 1),
            "the parts may differ only in that axis, which must be constant");
    extent = std::min(extent + part.shape[axis].constant, most_elements + 1);
  }
  return with_axis(in[0], axis, extent);
}

Type Windows::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  const Type places = slid(in[0], window);
  return with_columns(places, places.shape.back() * taps_of(window));
}

Type OverlapAdd::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  const Type image = spread(in[0], window);
  require(image.columns() % taps_of(window) == 0, "a row must have as many channels for each tap");
  return with_columns(image, image.columns() / taps_of(window));
}

Type Rotations::infer(Operands in) const {
  require_kinds(in, {Kind::indices});
  require(in[0].rank() == 1, "the positions must be a list");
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
  require(in[4].rank() == 1 && in[4].below == 0, "the page table must be an input, and a list");
  return {Kind::floats, {in[0].shape[0], in[0].inner()}};
}

Type DampedAttention::infer(Operands in) const {
  require(in.size() == 5 || in.size() == 6, "it takes five operands, or six");
  Type type = Attention::infer(in.first(5));
  require(cap == 0 || (cap >= 1e-6F && cap <= 1e6F), "the cap is 0, or from 1e-6 to 1e6");
  require(in.size() == 5 || in[5] == Type{Kind::floats, {in[0].shape[1]}}, "it needs a sink for each head");
  return type;
}

Type CausalConv::infer(Operands in) const {
  require_kinds(in, {Kind::state, Kind::floats, Kind::floats, Kind::indices, Kind::indices});
  require(in[0].rank() == 3 && in[1].rank() == 2 && in[0].columns() == in[1].columns() &&
              in[2].shape == Shape{in[0].shape[1] + 1, in[0].columns()},
          "it needs [slots, taps - 1, channels], [tokens, channels] and [taps, channels]");
  require(silu <= 1, "silu is 0 or 1");
  for (const Type& slots : in.last(2)) require_one_per_token(slots, in[1]);
  return in[1];
}

GatedDelta::Heads::Heads(const Type& state, const Type& x)
    : count(state.shape[1].constant),
      key_size(state.shape[2].constant),
      value_size(state.columns()),
      keys((x.columns() - count * value_size) / (2 * key_size)) {}

Type GatedDelta::infer(Operands in) const {
  require_kinds(in, {Kind::state, Kind::floats, Kind::floats, Kind::floats, Kind::floats, Kind::indices,
                     Kind::indices});
  require(in[0].rank() == 4 && in[1].rank() == 2, "it needs [slots, heads, key size, value size], and rows");
  const Heads heads(in[0], in[1]);
  require(heads.keys >= 1 && heads.count % heads.keys == 0 && heads.width() == in[1].columns(),
          "a row is the queries and keys of some share of the heads, and then all heads' values");
  require(std::max({heads.count, heads.key_size, heads.value_size}) <= 4096,
          "heads and their sizes are at most 4,096");
  const Shape each = {in[1].shape[0], heads.count};
  require(in[2].shape == each && in[3].shape == each && in[4].shape == Shape{heads.count},
          "rates and strengths are [tokens, heads], and scales [heads]");
  require(std::isfinite(epsilon) && epsilon >= 0, "epsilon must be finite and not negative");
  for (const Type& slots : in.last(2)) require_one_per_token(slots, in[1]);
  return {Kind::floats, {each[0], heads.count, heads.value_size}};
}

Type MixExperts::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats, Kind::indices});
  require(in[0].rank() == 3 && in[1].rank() == 2 && in[0].shape[0] == in[1].shape[0] &&
              in[2].shape == Shape{in[0].shape[0], in[0].shape[1]},
          "it needs [tokens, k, columns], [tokens, experts] and [tokens, k]");
  require_inside(in[2], in[1].columns());
  return {Kind::floats, {in[0].shape[0], in[0].columns()}};
}

Type FullAttention::infer(Operands in) const {
  require(in.size() == 3 || in.size() == 5, "it takes three operands, or five");
  for (const Type& operand : in) require_kinds({&operand, 1}, {Kind::floats});
  const Shape& queries = in[0].shape;
  const Shape& keys = in[1].shape;
  require((queries.size() == 3 || queries.size() == 4) && keys.size() == queries.size() &&
              keys == in[2].shape && (queries.size() == 3 || queries[0] == keys[0]) &&
              queries.back() == keys.back(),
          "it needs [n, heads, size] and twice [m, kv heads, size], all with the same batch axis or none");
  const int64_t heads = queries.end()[-2].constant;
  require(heads % keys.end()[-2].constant == 0 && heads <= 4096 && in[0].columns() <= 4096,
          "query heads must be a multiple of the keys', and heads and head size at most 4,096");
  require(std::isfinite(scale) && causal <= 1, "the scale must be finite");
  const Dim length = queries.end()[-3];
  require(length == keys.end()[-3] || (causal == 0 && in.size() == 3), "it needs as many keys as queries");
  require(in.size() == 3 ||
              (in[3].shape == queries && in[4].shape == Shape{length * 2 - 1, heads, queries.back()}),
          "position queries are shaped like the queries, and position keys are [2n - 1, heads, size]");
  Shape shape(queries.begin(), queries.end() - 1);
  shape.back() = heads * in[0].columns();
  return {Kind::floats, shape};
}

Type Conv::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::weight});
  const Type places = slid(in[0], window);
  require_groups(groups, in[0], in[1]);
  require(in[1].shape[1] == Dim(in[0].columns() / groups) * taps_of(window),
          "a row of the weight must have a group's channels for each tap");
  return with_columns(places, in[1].shape[0]);
}

Type DepthwiseConv::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats});
  Type places = slid(in[0], window);
  require(in[1].shape == Shape{taps_of(window), in[0].columns()}, "the filter must be [taps, channels]");
  return places;
}

Type ConvTranspose::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::weight});
  const Type image = spread(in[0], window);
  require_groups(groups, in[0], in[1]);
  require(
      in[1].columns() == in[0].columns() / groups && in[1].shape[0].constant / groups % taps_of(window) == 0,
      "the weight must be [groups x taps x a group's outputs, a group's channels]");
  return with_columns(image, in[1].shape[0].constant / taps_of(window));
}

Type Pool::infer(Operands in) const {
  require_kinds(in, {Kind::floats});
  require_function(*this);
  return slid(in[0], window);
}

Type GroupNorm::infer(Operands in) const {
  require_kinds(in, {Kind::floats, Kind::floats, Kind::floats});
  require(spatial_axes >= 1 && (has_batch(in[0]) || std::ssize(in[0].shape) - 1 == spatial_axes),
          "the input is a batch axis or none, the spatial axes (at least one), and channels");
  require(groups >= 1 && in[0].columns() % groups == 0, "the groups must share the channels equally");
  return normalised(in, epsilon);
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
