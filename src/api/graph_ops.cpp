#include "api/graph_ops.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "ir/per_channel.h"

namespace quern::api {
namespace {

using ir::Value;

template <class T>
constexpr bool has_own_function = std::same_as<T, ir::Input> || std::same_as<T, ir::Weight> ||
                                  std::same_as<T, ir::KvCache> || std::same_as<T, ir::Reshape>;

// How many numbers an attribute takes, without any list in it.
template <class T>
size_t fixed_count(T& attribute) {
  if constexpr (std::same_as<T, ir::Dim>) {
    return 1;
  } else if constexpr (requires { attribute.attributes(); }) {
    return std::apply([](auto&... each) { return (size_t{0} + ... + fixed_count(each)); },
                      attribute.attributes());
  }
  return std::is_arithmetic_v<T> ? 1 : 0;
}

// An op has at most one list, which takes the numbers that its other attributes leave.
struct AttributeReader {
  std::span<const double> rest;
  size_t spare;

  template <class T>
  void get(T& attribute) {
    if constexpr (std::is_arithmetic_v<T>) {
      attribute = take<T>();
    } else if constexpr (std::same_as<T, ir::Dim>) {
      attribute = take<int64_t>();
    } else if constexpr (std::ranges::range<T>) {
      typename T::value_type item{};
      const size_t each = fixed_count(item);
      for (; spare >= each; spare -= each) get(attribute.emplace_back());
    } else if constexpr (!std::is_enum_v<T>) {
      std::apply([this](auto&... each) { (this->get(each), ...); }, attribute.attributes());
    }
  }

  template <class T>
  T take() {
    const double number = rest.front();
    rest = rest.subspan(1);
    if constexpr (std::is_integral_v<T>) {
      if (!(std::abs(number) <= 0x1p53) || number != std::floor(number) ||
          !std::in_range<T>(static_cast<int64_t>(number))) {
        fail(Code::invalid_argument, "the attribute {} must be a whole number in its range", number);
      }
    }
    return static_cast<T>(number);
  }
};

// Every op that has no function of its own in the API, once for each of its functions.
std::map<std::string, ir::Op, std::less<>> ops_by_name() {
  std::map<std::string, ir::Op, std::less<>> ops;
  const auto add = [&]<class T>(const T& op) {
    if constexpr (requires { T::functions; }) {
      T variant = op;
      for (size_t index = 0; index < T::functions.size(); ++index) {
        variant.function = static_cast<typename T::Function>(index);
        ops.emplace(ir::full_name_of(variant), variant);
      }
    } else if constexpr (!has_own_function<T>) {
      ops.emplace(T::name, op);
    }
  };
  for (const ir::Op& op : ir::all_ops()) std::visit(add, op);
  return ops;
}

bool keeps_format(const ir::Op& op, size_t operand) {
  const auto is = [&]<class... T>(const T&...) { return (std::holds_alternative<T>(op) || ...); };
  return operand == 0 ? is(ir::Gather{}, ir::Slice{}, ir::Transpose{}, ir::Reshape{})
                      : operand == 1 && is(ir::Matmul{}, ir::ExpertMatmul{}, ir::Conv{}, ir::ConvTranspose{});
}

void count_axes_from_start(ir::Op& op, int64_t rank) {
  const auto mend = [&](int64_t& axis) { axis += axis < 0 ? rank : 0; };
  const auto mend_all = [&](auto& held) {
    if constexpr (requires { held.axis; }) mend(held.axis);
    if constexpr (requires { held.order; }) std::ranges::for_each(held.order, mend);
  };
  std::visit(mend_all, op);
}

bool broadcasts_to(Value small, Value large) {
  const ir::Shape from = small.type().shape;
  const ir::Shape to = large.type().shape;
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](ir::Dim its, ir::Dim other) { return its == other || its == 1; });
}

// The graph broadcasts only a second operand.
void put_larger_first(const ir::Binary& op, Value& a, Value& b) {
  if (broadcasts_to(b, a) || !broadcasts_to(a, b)) return;
  if (op.function == ir::Binary::Function::subtract || op.function == ir::Binary::Function::divide) {
    a = maximum(minimum(b, a), a);  // a, in b's shape
  } else {
    std::swap(a, b);
  }
}

// Is this PyTorch's [rows, columns, the window's axes...], and not the graph's own matrix?
bool in_pytorch_layout(Value weight, const ir::Window& window) {
  const ir::Type type = weight.type();
  if (type.rank() <= 2) return false;
  if (!std::ranges::equal(std::span(type.shape).subspan(2), window, {}, &ir::Dim::constant,
                          &ir::WindowAxis::size)) {
    std::vector<int64_t> sizes;
    for (const ir::WindowAxis& axis : window) sizes.push_back(axis.size);
    const auto* stored = weight.builder->node_of(weight).as<ir::Weight>();
    fail(Code::invalid_argument, "the window is {}, so the weight must end in those axes, but {} is {}",
         fmt::join(sizes, " x "), stored != nullptr ? stored->label : "it", to_string(type));
  }
  return true;
}

// In an order of axes, it stands for the window's one or two, which PyTorch puts last.
constexpr int64_t window_axes = -1;

Value as_matrix(Value weight, std::vector<int64_t> order, int64_t columns) {
  const ir::Type type = weight.type();
  std::vector<int64_t> taps(type.rank() + 1 - order.size());
  std::iota(taps.begin(), taps.end(), std::ssize(order) - 1);
  order.insert(order.erase(std::ranges::find(order, window_axes)), taps.begin(), taps.end());
  return reshape(transpose(weight, order), {type.shape[0] * type.inner() / columns, columns});
}

// From PyTorch's [channels, a group's outputs, the window's axes...].
Value transposed_matrix(Value weight, int64_t groups) {
  ir::Shape shape = weight.type().shape;
  const int64_t channels = shape[0].constant;
  if (groups < 1 || channels % groups != 0) {
    fail(Code::invalid_argument, "{} groups cannot share the first axis of {}", groups,
         to_string(weight.type()));
  }
  shape[0] = channels / groups;
  shape.insert(shape.begin(), groups);
  return as_matrix(reshape(weight, shape), {0, window_axes, 2, 1}, channels / groups);
}

// A convolution's weight as the graph takes it. Any other op's second operand stays as it is.
Value in_graph_layout(const ir::Op& op, Value weight) {
  const auto rearranged = [&]<class T>(const T& held) {
    if constexpr (std::same_as<T, ir::Conv>) {
      if (in_pytorch_layout(weight, held.window))
        return as_matrix(weight, {0, window_axes, 1}, weight.type().inner());
    } else if constexpr (std::same_as<T, ir::DepthwiseConv>) {
      if (in_pytorch_layout(weight, held.window))
        return as_matrix(weight, {window_axes, 1, 0}, weight.type().shape[0].constant);
    } else if constexpr (std::same_as<T, ir::ConvTranspose>) {
      if (in_pytorch_layout(weight, held.window)) return transposed_matrix(weight, held.groups);
    }
    return weight;
  };
  return std::visit(rearranged, op);
}

// Not for misshapen operands, which conv's own rule refuses. As in depthwise_conv, the weight may be
// computed.
bool is_depthwise(const ir::Conv& op, Value x, Value weight) {
  const ir::Type input = x.type();
  const ir::Type matrix = weight.type();
  if (matrix.rank() != 2 || !matrix.shape[0].fixed() || input.rank() < 2) return false;
  return ir::is_per_channel(op.groups, input.columns(), matrix.shape[0].constant) &&
         ir::Windows{op.window}.infer({&input, 1}).columns() / op.groups == matrix.columns();
}

}  // namespace

ir::Op op_from(std::string_view full_name, std::span<const double> attributes) {
  static const auto ops = ops_by_name();
  const auto found = ops.find(full_name);
  if (found == ops.end()) {
    std::string names;
    for (const auto& entry : ops) names += (names.empty() ? "" : ", ") + entry.first;
    fail(Code::invalid_argument, "there is no such op; those that go by name are {}", names);
  }
  ir::Op op = found->second;
  const auto read = [&]<class T>(T& held) {
    if constexpr (!has_own_function<T>) {
      const size_t fixed = fixed_count(held);
      AttributeReader reader{attributes, attributes.size() - fixed};
      if (attributes.size() >= fixed) reader.get(held);
      if (attributes.size() >= fixed && reader.spare == 0) return;
      fail(Code::invalid_argument, "it cannot take {} attributes: docs/ops.md lists its own",
           attributes.size());
    }
  };
  std::visit(read, op);
  return op;
}

Value UserBuilder::as_floats(Value value) {
  if (value.type().kind != ir::Kind::weight) return value;
  if (const auto known = decoded_.find(value.id); known != decoded_.end()) return known->second;
  ir::Weight weight = *node_of(value).as<ir::Weight>();
  weight.kind = ir::Kind::floats;
  const Value floats = add(std::move(weight));
  return decoded_[value.id] = floats;
}

Value UserBuilder::add_leniently(ir::Op op, std::vector<Value> operands) {
  if (!operands.empty()) count_axes_from_start(op, std::ssize(operands[0].type().shape));
  if (operands.size() == 2) operands[1] = in_graph_layout(op, operands[1]);
  for (size_t index = 0; index < operands.size(); ++index) {
    if (!keeps_format(op, index)) operands[index] = as_floats(operands[index]);
  }
  if (const auto* binary = std::get_if<ir::Binary>(&op); binary != nullptr && operands.size() == 2) {
    put_larger_first(*binary, operands[0], operands[1]);
  }
  if (const auto* conv = std::get_if<ir::Conv>(&op);
      conv != nullptr && operands.size() == 2 && is_depthwise(*conv, operands[0], operands[1])) {
    return convolve_per_channel(conv->window, operands[0], operands[1]);
  }
  return add(std::move(op), operands);
}

}  // namespace quern::api
