// The ops. Each is one struct: a name, attributes, a shape rule and, for a composite, its decomposition.
// The list at the end drives serialising and every backend's dispatch.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "ir/type.h"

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

// A tensor of the model's source. As Kind::weight it keeps its format; as Kind::floats it is decoded on load
// and any op may read it.
struct Weight {
  static constexpr std::string_view name = "weight";
  std::string label;
  const Format* format = nullptr;
  Kind kind = Kind::weight;
  Shape shape;

  auto attributes() { return std::tie(label, format, kind, shape); }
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
  Shape shape;

  auto attributes() { return std::tie(shape); }
  Type infer(Operands in) const;
};

struct Unary {
  static constexpr std::string_view name = "unary";
  enum class Function : uint8_t { silu, gelu_tanh, exp, rsqrt, last = rsqrt };
  Function function = Function::silu;

  auto attributes() { return std::tie(function); }
  Type infer(Operands in) const;
};

// (a, b), in a's shape. b has that shape too, or is one of: a row for every row of a, [columns];
// a number for each row, [..., 1]; one number, [1].
struct Binary {
  static constexpr std::string_view name = "binary";
  enum class Function : uint8_t { add, subtract, multiply, divide, last = divide };
  Function function = Function::add;

  auto attributes() { return std::tie(function); }
  Type infer(Operands in) const;
};

// Over the last axis, which becomes 1.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  enum class Function : uint8_t { sum, max, last = max };
  Function function = Function::sum;

  auto attributes() { return std::tie(function); }
  Type infer(Operands in) const;
};

// (x [..., columns], weight [rows, columns]) -> [..., rows]
struct Matmul {
  static constexpr std::string_view name = "matmul";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// (weight or floats [rows, columns], indices [n]) -> [n, columns]
struct Gather {
  static constexpr std::string_view name = "gather";

  auto attributes() { return std::tie(); }
  Type infer(Operands in) const;
};

// A symbolic axis stays as it is.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  auto attributes() { return std::tie(shape); }
  Type infer(Operands in) const;
};

// A range of the last axis.
struct Slice {
  static constexpr std::string_view name = "slice";
  int64_t first = 0;
  int64_t count = 0;

  auto attributes() { return std::tie(first, count); }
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
  float scale = 1;
  int64_t window = 0;  // if not 0, only this many positions are seen

  auto attributes() { return std::tie(scale, window); }
  Type infer(Operands in) const;
  int64_t first_seen(int64_t position) const {
    return window > 0 && position >= window ? position + 1 - window : 0;
  }
};

// Composites. Each works along the last axis.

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

using Op = std::variant<Input, Weight, Constant, KvCache, Unary, Binary, Reduce, Matmul, Gather, Reshape,
                        Slice, Rotations, Rope, KvWrite, Attention, RmsNorm, LayerNorm, Softmax>;

template <class T>
concept Composite = requires { &T::expand; };

std::string_view name_of(const Op& op);
bool is_composite(const Op& op);

}  // namespace quern::ir
