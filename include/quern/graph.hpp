// graph.h for C++17. It is all in this header, so it works with any compiler and standard library.
// Every failure is a quern::Error. Objects may be destroyed in any order, and copies share what they refer
// to.
#ifndef QUERN_GRAPH_HPP
#define QUERN_GRAPH_HPP

#include <quern/graph.h>

#include <cmath>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace quern {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(quern_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  quern_status status() const { return status_; }

 private:
  quern_status status_;
};

namespace detail {

using GraphHandle = std::shared_ptr<quern_graph>;
struct Access;

inline void require(bool condition, const char* rule) {
  if (!condition) throw Error(QUERN_INVALID_ARGUMENT, rule);
}

// The message of a failure with the `expected` status. Any other failure is thrown.
template <class Function, class... Args>
std::optional<std::string> attempt(quern_status expected, Function function, Args... args) {
  quern_error* error = nullptr;
  const quern_status status = function(args..., &error);
  const std::unique_ptr<quern_error, void (*)(quern_error*)> owner(error, quern_error_free);
  if (status == QUERN_OK) return std::nullopt;
  if (status != expected) throw Error(status, quern_error_message(error));
  return quern_error_message(error);
}

template <class Function, class... Args>
void call(Function function, Args... args) {
  attempt(QUERN_OK, function, args...);
}

template <class Result, class Function, class... Args>
Result get(Function function, Args... args) {
  Result result{};
  call(function, args..., &result);
  return result;
}

template <class Function, class... Args>
std::string get_text(Function function, Args... args) {
  return std::unique_ptr<char, void (*)(void*)>(get<char*>(function, args...), quern_free).get();
}

template <class Function, class... Args>
std::vector<int64_t> get_shape(Function function, Args... args) {
  std::vector<int64_t> shape(QUERN_MAX_RANK);
  shape.resize(get<size_t>(function, args..., shape.data()));
  return shape;
}

inline quern_reporter collecting(std::vector<std::string>& warnings) {
  quern_reporter reporter{};
  reporter.size = sizeof reporter;
  reporter.user = &warnings;
  reporter.on_warning = [](void* user, const char* message) {
    static_cast<std::vector<std::string>*>(user)->emplace_back(message);
  };
  return reporter;
}

inline quern_program_options program_options(const std::string& device, int threads) {
  quern_program_options options{};
  options.size = sizeof options;
  options.device = device.c_str();
  options.threads = threads;
  return options;
}

inline quern_instance_options instance_options(const std::vector<int64_t>& bounds, int threads) {
  quern_instance_options options{};
  options.size = sizeof options;
  options.threads = threads;
  options.bounds = bounds.data();
  options.bound_count = bounds.size();
  return options;
}

}  // namespace detail

// The plugins and their devices.
class Runtime {
 public:
  explicit Runtime(quern_runtime_options options = {}) {
    const quern_reporter reporter = detail::collecting(warnings_);
    options.size = sizeof options;
    if (options.reporter == nullptr) options.reporter = &reporter;
    handle_.reset(detail::get<quern_runtime*>(quern_runtime_create, &options), quern_runtime_free);
  }

  const quern_runtime* handle() const { return handle_.get(); }
  // Of plugins that are broken, unless the options had a reporter.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::shared_ptr<quern_runtime> handle_;
  std::vector<std::string> warnings_;
};

// The weights and settings of a GGUF file, a safetensors file, a folder or a hub name.
class Tensors {
 public:
  explicit Tensors(const quern_source* source)
      : handle_(detail::get<quern_tensors*>(quern_tensors_open, source), quern_tensors_free) {}
  explicit Tensors(const std::string& name) {
    quern_source_options options{};
    const quern_reporter reporter = detail::collecting(warnings_);
    options.size = sizeof options;
    options.reporter = &reporter;
    const std::shared_ptr<quern_source> source(
        detail::get<quern_source*>(quern_source_open, name.c_str(), &options), quern_source_free);
    handle_ = Tensors(source.get()).handle_;
  }

  const quern_tensors* handle() const { return handle_.get(); }
  const std::vector<std::string>& warnings() const { return warnings_; }
  std::string describe() const { return detail::get_text(quern_tensors_describe, handle()); }

  bool has(const std::string& name) const {
    int64_t extents[QUERN_MAX_RANK];
    size_t rank = 0;
    return !detail::attempt(QUERN_NOT_FOUND, quern_tensors_get_shape, handle(), name.c_str(), extents, &rank);
  }
  std::vector<int64_t> shape(const std::string& name) const {
    return detail::get_shape(quern_tensors_get_shape, handle(), name.c_str());
  }
  std::vector<float> read(const std::string& name) const {
    size_t count = 1;
    for (const int64_t extent : shape(name)) count *= static_cast<size_t>(extent);
    std::vector<float> values(count);
    detail::call(quern_tensors_read, handle(), name.c_str(), values.data(), count);
    return values;
  }

  std::vector<double> numbers(const std::string& key) const {
    double* first = nullptr;
    const auto count = detail::get<size_t>(quern_tensors_get_numbers, handle(), key.c_str(), &first);
    const std::unique_ptr<double, void (*)(void*)> owner(first, quern_free);
    return {first, first + count};
  }
  double number(const std::string& key) const {
    const std::vector<double> all = numbers(key);
    if (all.size() != 1) throw Error(QUERN_BAD_FILE, "the setting " + key + " is a list, not one number");
    return all[0];
  }
  std::string text(const std::string& key) const {
    return detail::get_text(quern_tensors_get_text, handle(), key.c_str());
  }

 private:
  std::shared_ptr<quern_tensors> handle_;
  std::vector<std::string> warnings_;
};

// An extent: a constant, or a function of one of a graph's symbols. Division rounds down.
class Dim {
 public:
  Dim(int64_t constant) : extent_(constant) {}

  bool fixed() const { return graph_ == nullptr; }
  int64_t constant() const {
    detail::require(fixed(), "this extent depends on a symbol, so only a run knows it");
    return extent_;
  }

  friend bool operator==(const Dim& a, const Dim& b) {
    return a.graph_ == b.graph_ && a.extent_ == b.extent_;
  }
  friend bool operator!=(const Dim& a, const Dim& b) { return !(a == b); }
  friend Dim operator+(const Dim& dim, int64_t amount) { return dim.changed(1, amount, 1); }
  friend Dim operator-(const Dim& dim, int64_t amount) { return dim.changed(1, -amount, 1); }
  friend Dim operator*(const Dim& dim, int64_t factor) { return dim.changed(factor, 0, 1); }
  friend Dim operator/(const Dim& dim, int64_t divisor) { return dim.changed(1, 0, divisor); }
  friend Dim operator+(int64_t amount, const Dim& dim) { return dim + amount; }
  friend Dim operator*(int64_t factor, const Dim& dim) { return dim * factor; }

 private:
  friend struct detail::Access;
  friend class Value;

  Dim(detail::GraphHandle graph, quern_extent extent)
      : graph_(extent < 0 ? std::move(graph) : nullptr), extent_(extent) {}

  Dim changed(int64_t multiplier, int64_t addend, int64_t divisor) const {
    detail::require(multiplier > 0 && divisor > 0, "an extent's factor or divisor must be positive");
    if (fixed()) {
      const int64_t whole = extent_ * multiplier + addend;
      return whole / divisor - (whole % divisor < 0 ? 1 : 0);
    }
    return {graph_, detail::get<quern_extent>(quern_graph_extent, graph_.get(), extent_, multiplier, addend,
                                              divisor)};
  }

  detail::GraphHandle graph_;
  quern_extent extent_;
};

using Shape = std::vector<Dim>;

// What a node of a graph makes.
class Value {
 public:
  Shape shape() const {
    Shape dims;
    for (const quern_extent extent : detail::get_shape(quern_graph_get_shape, graph_.get(), id_)) {
      dims.push_back(Dim(graph_, extent));
    }
    return dims;
  }
  // Here and in every op, a negative axis counts from the end.
  Dim dim(int axis) const {
    const Shape dims = shape();
    const auto index = static_cast<size_t>(axis < 0 ? axis + static_cast<int>(dims.size()) : axis);
    detail::require(index < dims.size(), "the value has no such axis");
    return dims[index];
  }

 private:
  friend struct detail::Access;

  Value(detail::GraphHandle graph, quern_value id) : graph_(std::move(graph)), id_(id) {}

  detail::GraphHandle graph_;
  quern_value id_;
};

namespace detail {

// Between Dim and Value and the C API's numbers, which mean something only to their own graph.
struct Access {
  static Dim dim(const GraphHandle& graph, quern_extent extent) { return {graph, extent}; }
  static Value value(const GraphHandle& graph, quern_value id) { return {graph, id}; }
  static const GraphHandle& graph_of(const Value& value) { return value.graph_; }

  static quern_extent extent_of(const Dim& dim, const GraphHandle& graph) {
    require(dim.fixed() || dim.graph_ == graph, "this extent belongs to another graph");
    return dim.extent_;
  }
  static quern_value id_of(const Value& value, const GraphHandle& graph) {
    require(value.graph_ == graph, "this value belongs to another graph");
    return value.id_;
  }
};

inline std::vector<quern_extent> extents_of(const Shape& shape, const GraphHandle& graph) {
  std::vector<quern_extent> extents;
  extents.reserve(shape.size());
  for (const Dim& dim : shape) extents.push_back(Access::extent_of(dim, graph));
  return extents;
}

template <class Function, class... Args>
Value add(const GraphHandle& graph, Function function, Args... args) {
  return Access::value(graph, get<quern_value>(function, graph.get(), args...));
}

inline Value scalar(const Value& beside, float number) {
  return add(Access::graph_of(beside), quern_graph_constant, &number, size_t{1});
}

template <class... Numbers>
std::vector<double> numbers(Numbers... each) {
  return {static_cast<double>(each)...};
}

}  // namespace detail

class Graph {
 public:
  explicit Graph(const std::string& name) : Graph(name, nullptr) {}
  Graph(const std::string& name, const Tensors& tensors) : Graph(name, tensors.handle()) {}

  quern_graph* handle() const { return handle_.get(); }

  Dim symbol(const std::string& name) {
    return detail::Access::dim(handle_,
                               detail::get<quern_extent>(quern_graph_symbol, handle(), name.c_str()));
  }
  Value input(const std::string& name, const Shape& shape, int32_t kind = QUERN_INPUT_FLOATS) {
    const auto extents = detail::extents_of(shape, handle_);
    return detail::add(handle_, quern_graph_input, name.c_str(), kind, extents.data(), extents.size());
  }
  Value weight(const std::string& name, const Shape& shape) {
    const auto extents = detail::extents_of(shape, handle_);
    return detail::add(handle_, quern_graph_weight, name.c_str(), extents.data(), extents.size());
  }
  // From memory, which is copied.
  Value weight(const std::string& name, const Shape& shape, const std::string& type, const void* data,
               size_t bytes) {
    const auto extents = detail::extents_of(shape, handle_);
    return detail::add(handle_, quern_graph_weight_from_memory, name.c_str(), type.c_str(), extents.data(),
                       extents.size(), data, bytes);
  }
  Value weight(const std::string& name, const Shape& shape, const std::vector<float>& values) {
    return weight(name, shape, "F32", values.data(), values.size() * sizeof(float));
  }
  Value constant(const std::vector<float>& values) {
    return detail::add(handle_, quern_graph_constant, values.data(), values.size());
  }
  Value kv_cache(const Dim& pages, int64_t heads, int64_t head_size) {
    return detail::add(handle_, quern_graph_kv_cache, detail::Access::extent_of(pages, handle_), heads,
                       head_size);
  }
  void output(const Value& value) {
    detail::call(quern_graph_output, handle(), detail::Access::id_of(value, handle_));
  }

  // Why the device cannot run the whole graph by itself; nothing if it can. An empty name is the best device.
  std::optional<std::string> why_unsupported(const Runtime& runtime, const std::string& device = "") const {
    return detail::attempt(QUERN_UNSUPPORTED, quern_graph_check_device, runtime.handle(), handle(),
                           device.c_str());
  }
  std::string layout(const Value& of_weight, const Runtime& runtime, const std::string& device = "") const {
    return detail::get_text(quern_graph_get_layout, runtime.handle(), handle(), device.c_str(),
                            detail::Access::id_of(of_weight, handle_));
  }
  std::string plan(const Runtime& runtime, const std::vector<int64_t>& bounds, const std::string& device = "",
                   int threads = 0) const {
    const quern_program_options program = detail::program_options(device, threads);
    const quern_instance_options instance = detail::instance_options(bounds, threads);
    return detail::get_text(quern_graph_plan, runtime.handle(), handle(), &program, &instance);
  }

 private:
  Graph(const std::string& name, const quern_tensors* tensors)
      : handle_(detail::get<quern_graph*>(quern_graph_create, name.c_str(), tensors), quern_graph_free) {}

  detail::GraphHandle handle_;
};

class Program {
 public:
  Program(const Runtime& runtime, const Graph& graph, const std::string& device = "", int threads = 0) {
    const quern_reporter reporter = detail::collecting(warnings_);
    quern_program_options options = detail::program_options(device, threads);
    options.reporter = &reporter;
    handle_.reset(
        detail::get<quern_program*>(quern_program_compile, runtime.handle(), graph.handle(), &options),
        quern_program_free);
  }

  const quern_program* handle() const { return handle_.get(); }
  // Such as each op that the device leaves to another.
  const std::vector<std::string>& warnings() const { return warnings_; }
  std::vector<int64_t> output_shape(size_t output, const std::vector<int64_t>& sizes) const {
    return detail::get_shape(quern_program_get_output_shape, handle(), output, sizes.data(), sizes.size());
  }

 private:
  std::shared_ptr<quern_program> handle_;
  std::vector<std::string> warnings_;
};

// Views of the caller's arrays, for one run.
struct Input : quern_input {
  Input(const float* first, size_t length) : quern_input{first, nullptr, length} {}
  Input(const int32_t* first, size_t length) : quern_input{nullptr, first, length} {}
  template <class T>
  Input(const std::vector<T>& all) : Input(all.data(), all.size()) {}
};

struct Output : quern_output {
  Output(float* first, size_t length) : quern_output{first, nullptr, length} {}
  Output(int32_t* first, size_t length) : quern_output{nullptr, first, length} {}
  template <class T>
  Output(std::vector<T>& all) : Output(all.data(), all.size()) {}
};

// For one thread at a time. Any number share one program's weights.
class Instance {
 public:
  explicit Instance(const Program& program, const std::vector<int64_t>& bounds = {}, int threads = 0) {
    const quern_instance_options options = detail::instance_options(bounds, threads);
    handle_.reset(detail::get<quern_instance*>(quern_instance_create, program.handle(), &options));
  }

  quern_instance* handle() const { return handle_.get(); }
  void run(const std::vector<int64_t>& sizes, const std::vector<Input>& inputs,
           const std::vector<Output>& outputs) {
    const std::vector<quern_input> in(inputs.begin(), inputs.end());
    const std::vector<quern_output> out(outputs.begin(), outputs.end());
    detail::call(quern_instance_run, handle(), sizes.data(), sizes.size(), in.data(), in.size(), out.data(),
                 out.size());
  }

 private:
  std::unique_ptr<quern_instance, void (*)(quern_instance*)> handle_{nullptr, quern_instance_free};
};

// Ops. docs/ops.md gives their shapes.

inline Value op(const std::string& name, const std::vector<Value>& operands,
                const std::vector<double>& attributes = {}) {
  detail::require(!operands.empty(), "an op needs an operand");
  const detail::GraphHandle& graph = detail::Access::graph_of(operands[0]);
  std::vector<quern_value> ids;
  ids.reserve(operands.size());
  for (const Value& operand : operands) ids.push_back(detail::Access::id_of(operand, graph));
  return detail::add(graph, quern_graph_op, name.c_str(), ids.data(), ids.size(), attributes.data(),
                     attributes.size());
}

#define QUERN_BINARY(function, name)                                                           \
  inline Value function(const Value& a, const Value& b) { return op("binary." name, {a, b}); } \
  inline Value function(const Value& a, float b) { return function(a, detail::scalar(a, b)); } \
  inline Value function(float a, const Value& b) { return function(detail::scalar(b, a), b); }
QUERN_BINARY(operator+, "add")
QUERN_BINARY(operator-, "subtract")
QUERN_BINARY(operator*, "multiply")
QUERN_BINARY(operator/, "divide")
QUERN_BINARY(maximum, "maximum")
QUERN_BINARY(minimum, "minimum")
#undef QUERN_BINARY
inline Value operator-(const Value& x) { return x * -1.0F; }

inline Value exp(const Value& x) { return op("unary.exp", {x}); }
inline Value log(const Value& x) { return op("unary.log", {x}); }
inline Value abs(const Value& x) { return op("unary.abs", {x}); }
inline Value sin(const Value& x) { return op("unary.sin", {x}); }
inline Value sqrt(const Value& x) { return op("unary.sqrt", {x}); }
inline Value rsqrt(const Value& x) { return op("unary.rsqrt", {x}); }
inline Value relu(const Value& x) { return op("unary.relu", {x}); }
inline Value silu(const Value& x) { return op("unary.silu", {x}); }
inline Value gelu(const Value& x) { return op("unary.gelu", {x}); }
inline Value gelu_tanh(const Value& x) { return op("unary.gelu_tanh", {x}); }
inline Value sigmoid(const Value& x) { return op("unary.sigmoid", {x}); }
inline Value tanh(const Value& x) { return op("unary.tanh", {x}); }
inline Value hard_swish(const Value& x) { return op("unary.hard_swish", {x}); }
inline Value hard_sigmoid(const Value& x) { return op("unary.hard_sigmoid", {x}); }
inline Value softmax(const Value& x) { return op("softmax", {x}); }

// The axis becomes 1.
inline Value reduce_sum(const Value& x, int axis = -1) {
  return op("reduce.sum", {x}, detail::numbers(axis));
}
inline Value reduce_max(const Value& x, int axis = -1) {
  return op("reduce.max", {x}, detail::numbers(axis));
}
inline Value reduce_mean(const Value& x, int axis = -1) {
  return op("reduce.mean", {x}, detail::numbers(axis));
}

inline Value reshape(const Value& x, const Shape& shape) {
  const detail::GraphHandle& graph = detail::Access::graph_of(x);
  const auto extents = detail::extents_of(shape, graph);
  return detail::add(graph, quern_graph_reshape, detail::Access::id_of(x, graph), extents.data(),
                     extents.size());
}
inline Value slice(const Value& x, int axis, int64_t first, int64_t count, int64_t step = 1) {
  detail::require(count > 0, "a slice's count must be positive: for the rest of an axis, use slice_from");
  return op("slice", {x}, detail::numbers(axis, first, count, step));
}
// To the end of the axis, which may be symbolic.
inline Value slice_from(const Value& x, int axis, int64_t first, int64_t step = 1) {
  return op("slice", {x}, detail::numbers(axis, first, 0, step));
}
inline Value transpose(const Value& x, const std::vector<int>& order) {
  return op("transpose", {x}, std::vector<double>(order.begin(), order.end()));
}
inline Value concat(const std::vector<Value>& parts, int axis = -1) {
  return op("concat", parts, detail::numbers(axis));
}

// x times the transpose of a weight [outputs, inputs], as in PyTorch.
inline Value linear(const Value& x, const Value& weight) { return op("matmul", {x, weight}); }
inline Value expert_linear(const Value& x, const Value& weights, const Value& experts) {
  return op("expert_matmul", {x, weights, experts});
}
inline Value gather(const Value& table, const Value& indices) { return op("gather", {table, indices}); }
inline Value top_k(const Value& x, int64_t count) { return op("top_k", {x}, detail::numbers(count)); }
inline Value take(const Value& x, const Value& indices) { return op("take", {x, indices}); }

inline Value rms_norm(const Value& x, const Value& gain, float epsilon) {
  return op("rms_norm", {x, gain}, {epsilon});
}
inline Value layer_norm(const Value& x, const Value& gain, const Value& bias, float epsilon) {
  return op("layer_norm", {x, gain, bias}, {epsilon});
}
// A sequence has 1 spatial axis and an image 2. An axis before those is the batch.
inline Value group_norm(const Value& x, int64_t groups, const Value& gain, const Value& bias, float epsilon,
                        int spatial_axes) {
  return op("group_norm", {x, gain, bias}, detail::numbers(groups, epsilon, spatial_axes));
}

// A window over one axis or two: Window{5}, or Window{3, 3}.stride(2).padding(1). A setting is one number for
// all axes, or one for each: padding({1, 0}).
class Window {
 public:
  struct PerAxis : std::vector<int64_t> {
    PerAxis(int64_t all) : vector(1, all) {}
    PerAxis(std::initializer_list<int64_t> each) : vector(each) {}
  };

  explicit Window(std::initializer_list<int64_t> sizes) {
    for (const int64_t size : sizes) axes_.push_back({size, 1, 0, 0, 1, 0});
  }

  Window stride(const PerAxis& steps) const { return with(&Axis::stride, steps); }
  Window dilation(const PerAxis& steps) const { return with(&Axis::dilation, steps); }
  Window padding(const PerAxis& both_ends) const {
    return padding_before(both_ends).padding_after(both_ends);
  }
  // A causal window has (size - 1) x dilation before, and none after.
  Window padding_before(const PerAxis& places) const { return with(&Axis::before, places); }
  Window padding_after(const PerAxis& places) const { return with(&Axis::after, places); }
  // For conv_transpose.
  Window output_padding(const PerAxis& extra) const { return with(&Axis::extra, extra); }

  // The op's attributes: these, then the rest.
  std::vector<double> attributes(const std::vector<double>& rest = {}) const {
    std::vector<double> all;
    for (const Axis& axis : axes_) {
      const auto five =
          detail::numbers(axis.size, axis.stride, axis.before, axis.after - axis.extra, axis.dilation);
      all.insert(all.end(), five.begin(), five.end());
    }
    all.insert(all.end(), rest.begin(), rest.end());
    return all;
  }

 private:
  struct Axis {
    int64_t size, stride, before, after, dilation, extra;
  };

  Window with(int64_t Axis::* setting, const PerAxis& values) const {
    detail::require(values.size() == 1 || values.size() == axes_.size(),
                    "a window's setting is one number, or one for each of its axes");
    Window changed = *this;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      changed.axes_[axis].*setting = values[axis % values.size()];
    return changed;
  }

  std::vector<Axis> axes_;
};

// Channels come last, and weights may be in PyTorch's layout. With a group for each channel, conv is
// depthwise.
inline Value conv(const Value& x, const Value& weight, const Window& window, int64_t groups = 1) {
  return op("conv", {x, weight}, window.attributes(detail::numbers(groups)));
}
inline Value conv_transpose(const Value& x, const Value& weight, const Window& window, int64_t groups = 1) {
  return op("conv_transpose", {x, weight}, window.attributes(detail::numbers(groups)));
}
inline Value max_pool(const Value& x, const Window& window) {
  return op("pool.max", {x}, window.attributes());
}
inline Value mean_pool(const Value& x, const Window& window) {
  return op("pool.mean", {x}, window.attributes());
}

enum class Mask { none, causal };

// Self- or cross-attention, scaled by 1 / sqrt(head size).
inline Value attention(const Value& queries, const Value& keys, const Value& values, Mask mask = Mask::none) {
  const double scale = 1 / std::sqrt(static_cast<double>(queries.dim(-1).constant()));
  return op("full_attention", {queries, keys, values}, detail::numbers(scale, mask == Mask::causal));
}
inline Value rotations(const Value& positions, const std::vector<double>& frequencies) {
  return op("rotations", {positions}, frequencies);
}
inline Value rope(const Value& x, const Value& table) { return op("rope", {x, table}); }

}  // namespace v1
}  // namespace quern

#endif
