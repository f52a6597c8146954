// The ops. Each is one struct: a name, attributes, a shape rule and, for a composite, its decomposition.
// The list at the end drives serialising, every backend's dispatch and the conformance suite. Case files
// store functions by number, so a new one goes last. Users and plugins know attributes only by their order,
// so an op that needs others gets a new name.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "ir/type.h"
#include "ir/window.h"

namespace quern::ir {

struct Value;
using Operands = std::span<const Type>;

// Supplied by the caller of each run.
struct Input {
  static constexpr std::string_view name = "input";
  std::string label;
  Kind kind = Kind::floats;
  Shape shape;

  auto attributes() { return std::tie(label, kind, shape); }
  Type infer(Operands in) const;
};

// Which of a stored tensor's values a weight holds, in order. Only the host reads this.
struct WeightView {
  std::vector<int64_t> stored;  // the tensor's shape; empty if the weight is the whole tensor as it is
  int64_t offset = 0;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;

  bool whole() const { return stored.empty(); }
  auto attributes() { return std::tie(stored, offset, extents, strides); }
};

// A tensor of the model's source. As Kind::weight it keeps its format; as Kind::floats it is decoded on load
// and any op may read it.
struct Weight {
  static constexpr std::string_view name = "weight";
  std::string label;
  const Format* format = nullptr;
  Kind kind = Kind::weight;
  Shape shape;
  WeightView view;

  auto attributes() { return std::tie(label, format, kind, shape, view); }
  Type infer(Operands in) const;
};

struct Constant {
  static constexpr std::string_view name = "constant";
  std::vector<float> values;

  auto attributes() { return std::tie(values); }
  Type infer(Operands in) const;
};

// Keys and values, in pages of page_tokens. A device may round them to F16, saturating.
struct KvCache {
  static constexpr std::string_view name = "kv_cache";
  using Extension = struct ByteKvCache;
  Shape shape;

  auto attributes() { return std::tie(shape); }
  Type infer(Operands in) const;
};

// The same, but a device may round them to 8 bits, with a scale for each 32.
struct ByteKvCache : KvCache {
  static constexpr std::string_view name = "byte_kv_cache";
  Type infer(Operands in) const;  // NOLINT(bugprone-derived-method-*): ops are visited by their own type
};

// What a recurrence remembers, in slots. One op may use it.
struct State {
  static constexpr std::string_view name = "state";
  Shape shape;
  auto attributes() { return std::tie(shape); }
  Type infer(Operands in) const;
};

struct Unary {
  static constexpr std::string_view name = "unary";
  enum class Function : uint8_t {
    silu,
    gelu_tanh,
    exp,
    rsqrt,
    relu,
    gelu,
    sigmoid,
    tanh,
    hard_swish,
    hard_sigmoid,
    log,
    sqrt,
    abs,
    sin
  };
  static constexpr std::array functions = {"silu", "gelu_tanh", "exp",  "rsqrt",      "relu",
                                           "gelu", "sigmoid",   "tanh", "hard_swish", "hard_sigmoid",
                                           "log",  "sqrt",      "abs",  "sin"};
  Function function = Function::silu;

  auto attributes() { return std::tie(function); }
  Type infer(Operands in) const;
};

// (a, b), in a's shape. b is broadcast: counting from the last, each of its axes is a's or 1.
struct Binary {
  static constexpr std::string_view name = "binary";
  enum class Function : uint8_t { add, subtract, multiply, divide, maximum, minimum };
  static constexpr std::array functions = {"add", "subtract", "multiply", "divide", "maximum", "minimum"};
  Function function = Function::add;

  auto attributes() { return std::tie(function); }
  Type infer(Operands in) const;
};

// Over one axis, which becomes 1.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  enum class Function : uint8_t { sum, max, mean };
  static constexpr std::array functions = {"sum", "max", "mean"};
  Function function = Function::sum;
  int64_t axis = 0;

  auto attributes() { return std::tie(function, axis); }
  Type infer(Operands in) const;
};

// (x [..., columns], weight [rows, columns]) -> [..., rows]
struct Matmul {
  static constexpr std::string_view name = "matmul";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (x [tokens, 1 or k, columns], weight [experts, rows, columns], indices [tokens, k]) -> [tokens, k, rows]
struct ExpertMatmul {
  static constexpr std::string_view name = "expert_matmul";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (weight or floats [rows, columns], indices [...]) -> [..., columns]
struct Gather {
  static constexpr std::string_view name = "gather";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (x [..., columns]) -> indices [..., count] of each row's largest values, largest first. Of equal values the
// earlier comes first, and NaN is larger than any number.
struct TopK {
  static constexpr std::string_view name = "top_k";
  int64_t count = 1;

  auto attributes() { return std::tie(count); }
  Type infer(Operands in) const;
};

// (x [..., columns], indices [..., k]) -> [..., k]: from each row, the values at its own indices.
struct Take {
  static constexpr std::string_view name = "take";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  auto attributes() { return std::tie(shape); }
  Type infer(Operands in) const;
};

// Every `step`th place of an axis. A count of 0 goes to the end, as a slice of a symbolic axis must.
struct Slice {
  static constexpr std::string_view name = "slice";
  int64_t axis = 0;
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;

  auto attributes() { return std::tie(axis, first, count, step); }
  Type infer(Operands in) const;
};

// The result's axis i is the operand's axis order[i]. A symbolic axis stays outermost.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  std::vector<int64_t> order;

  auto attributes() { return std::tie(order); }
  Type infer(Operands in) const;
};

// Any number of operands, joined along a constant axis.
struct Concat {
  static constexpr std::string_view name = "concat";
  int64_t axis = 0;

  auto attributes() { return std::tie(axis); }
  Type infer(Operands in) const;
};

// (x [..., channels]) -> [..., taps x channels]: a row for each place of the window. Padding is `fill`.
struct Windows {
  static constexpr std::string_view name = "windows";
  Window window;
  float fill = 0;

  auto attributes() { return std::tie(window, fill); }
  Type infer(Operands in) const;
};

// The reverse: (x [..., taps x channels]) -> [..., channels] adds each tap to where `windows` would take it
// from. The padding is cut off, so a negative pad_after lengthens the result.
struct OverlapAdd {
  static constexpr std::string_view name = "overlap_add";
  Window window;

  auto attributes() { return std::tie(window); }
  Type infer(Operands in) const;
};

// (positions [tokens]) -> [tokens, 2 x frequencies]: the cosine and sine of position x frequency, in pairs.
// It is apart from Rope so that all layers share one table.
struct Rotations {
  static constexpr std::string_view name = "rotations";
  std::vector<float> frequencies;

  auto attributes() { return std::tie(frequencies); }
  Type infer(Operands in) const;
};

// (x [tokens, heads, size], rotations) turns neighbouring pairs. Pairs past the table's end stay.
struct Rope {
  static constexpr std::string_view name = "rope";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (cache, keys and values [tokens, heads, size], slots [tokens]) -> the cache's next version.
// A slot is page x page_tokens + the place in the page. No op may use the old version after this one.
struct KvWrite {
  static constexpr std::string_view name = "kv_write";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (queries [tokens, heads, size], cache, positions [tokens], table_starts [tokens], page_table [entries])
// -> [tokens, heads x size]. A token's position p lies in page page_table[table_start + p / page_tokens].
// It sees its own position and those before; at a negative position it sees nothing, and gives zeros.
struct Attention {
  static constexpr std::string_view name = "attention";
  using Extension = struct DampedAttention;
  float scale = 1;
  int64_t window = 0;  // if not 0, only this many positions are seen
  float cap = 0;       // the extension's

  auto attributes() { return std::tie(scale, window); }
  Type infer(Operands in) const;
  int64_t first_seen(int64_t position) const {
    return window > 0 && position >= window ? position + 1 - window : 0;
  }
};

// The same with each scaled score s as cap x tanh(s / cap), unless the cap is 0. A sixth operand, if any, is
// sinks [heads]: each is one more score in its head's softmax, whose value is zero.
struct DampedAttention : Attention {
  static constexpr std::string_view name = "damped_attention";
  // NOLINTBEGIN(bugprone-derived-method-*): ops are visited by their own type
  auto attributes() { return std::tie(scale, window, cap); }
  Type infer(Operands in) const;
  // NOLINTEND(bugprone-derived-method-*)
};

// (queries [n, heads, size], keys and values [m, kv heads, size]) -> [n, heads x size], all with or without a
// batch axis in front. With two more operands, (position queries, shaped like the queries, and position keys
// [2n - 1, heads, size]), position_queries[i] . position_keys[n - 1 - i + j] is added to the score of query i
// and key j before it is scaled. For that, and for `causal`, m is n.
struct FullAttention {
  static constexpr std::string_view name = "full_attention";
  float scale = 1;
  uint8_t causal = 0;

  auto attributes() { return std::tie(scale, causal); }
  Type infer(Operands in) const;
};

// Recurrences. Their operands start with a state and end with indices: sources and targets [tokens]. In their
// order, each token takes the slot that its source names, or zeros if that is negative, and leaves what it
// has made of it in its target.

// (state [slots, taps - 1, channels], x [tokens, channels], filter [taps, channels], ...) -> [tokens,
// channels]. The state is the rows of x before this one, oldest first.
struct CausalConv {
  static constexpr std::string_view name = "causal_conv";
  uint8_t silu = 0;  // 1: of the result
  auto attributes() { return std::tie(silu); }
  Type infer(Operands in) const;
};

// (state [slots, heads, key size, value size], x, rates and strengths [tokens, heads], scales [heads], ...)
// -> [tokens, heads, value size]. A row of x is key heads' queries, then their keys, and then each head's
// values. Head h has key head h % their number, whose q and k are divided by sqrt(their sum of squares +
// epsilon).
//   S = S x exp(scale x softplus(rate));  S += k (strength x (v - k S));  the result is q S / sqrt(key size)
struct GatedDelta {
  static constexpr std::string_view name = "gated_delta";
  float epsilon = 0;
  auto attributes() { return std::tie(epsilon); }
  Type infer(Operands in) const;
  struct Heads {
    Heads(const Type& state, const Type& x);
    int64_t count, key_size, value_size, keys;
    int64_t first_key() const { return keys * key_size; }
    int64_t first_value() const { return 2 * first_key(); }
    int64_t width() const { return first_value() + count * value_size; }
  };
};

// Composites

// (y [tokens, k, columns], logits [tokens, experts], indices [tokens, k]) -> [tokens, columns]: the sum of a
// token's rows, weighted by the softmax of the logits that it picks.
struct MixExperts {
  static constexpr std::string_view name = "mix_experts";
  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// (x [..., channels], weight [outputs, taps x channels / groups]) -> [..., outputs]
struct Conv {
  static constexpr std::string_view name = "conv";
  Window window;
  int64_t groups = 1;

  auto attributes() { return std::tie(window, groups); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// (x [..., channels], floats [taps, channels]) -> [..., channels]
struct DepthwiseConv {
  static constexpr std::string_view name = "depthwise_conv";
  Window window;

  auto attributes() { return std::tie(window); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// (x [..., channels], weight [groups x taps x outputs / groups, channels / groups]) -> [..., outputs], with
// the window as in overlap_add.
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";
  Window window;
  int64_t groups = 1;

  auto attributes() { return std::tie(window, groups); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// Padding never wins a maximum, and counts as zeros in a mean.
struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Function : uint8_t { max, mean };
  static constexpr std::array functions = {"max", "mean"};
  Function function = Function::max;
  Window window;

  auto attributes() { return std::tie(function, window); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// (x [..., channels], gain, bias): over all places of each group of channels. Before the channels come
// `spatial_axes`, with or without a batch axis in front.
struct GroupNorm {
  static constexpr std::string_view name = "group_norm";
  int64_t groups = 1;
  float epsilon = 0;
  int64_t spatial_axes = 1;

  auto attributes() { return std::tie(groups, epsilon, spatial_axes); }
  bool has_batch(const Type& x) const { return std::ssize(x.shape) - 2 == spatial_axes; }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// The rest work along the last axis.

// (x, gain)
struct RmsNorm {
  static constexpr std::string_view name = "rms_norm";
  float epsilon = 0;

  auto attributes() { return std::tie(epsilon); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

// (x, gain, bias)
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  float epsilon = 0;

  auto attributes() { return std::tie(epsilon); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

struct Softmax {
  static constexpr std::string_view name = "softmax";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
  Value expand(std::span<const Value> in) const;
};

using Op =
    std::variant<Input, Weight, Constant, KvCache, Unary, Binary, Reduce, Matmul, ExpertMatmul, Gather, TopK,
                 Take, Reshape, Slice, Transpose, Concat, Windows, OverlapAdd, Rotations, Rope, KvWrite,
                 Attention, FullAttention, Conv, DepthwiseConv, ConvTranspose, Pool, GroupNorm, RmsNorm,
                 LayerNorm, Softmax, ByteKvCache, DampedAttention, State, CausalConv, GatedDelta, MixExperts>;

template <class T>
concept Composite = requires { &T::expand; };

// An op that reads nothing. Any part of a graph can have its own copy of one, unless it is kept.
template <class T>
concept Source = std::same_as<T, Input> || std::same_as<T, Weight> || std::same_as<T, Constant> ||
                 std::derived_from<T, KvCache> || std::same_as<T, State>;

std::string_view name_of(const Op& op);
std::string_view function_of(const Op& op);  // empty if the op has none
std::string full_name_of(const Op& op);      // "matmul", "unary.silu"
bool is_composite(const Op& op);
bool is_recurrence(const Op& op);
// It changes its first operand, so it runs whether or not its result is needed.
bool has_effect(const Op& op);
// One of each op, with default attributes.
std::span<const Op> all_ops();

}  // namespace quern::ir
