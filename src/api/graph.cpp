// Building a graph.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <quern/plugin.h>

#include <algorithm>

#include "api/boundary.h"
#include "api/graph_handles.h"

using namespace quern;
using namespace quern::api;

namespace {

static_assert(ir::highest_rank <= QUERN_MAX_RANK);
static_assert(ir::page_tokens == QUERN_KV_PAGE_TOKENS);
static_assert(ir::page_tokens == QUERN_PLUGIN_PAGE_TOKENS);

// Far from -1, and from any other negative number that a caller's arithmetic might give.
constexpr quern_extent first_symbolic = INT64_MIN / 2;

ir::Dim dim_of(const quern_graph& graph, quern_extent extent) {
  if (extent > 0) return extent;
  if (extent < first_symbolic || extent >= first_symbolic + std::ssize(graph.extents)) {
    fail(Code::invalid_argument, "the extent {} is neither positive nor one that this graph gave", extent);
  }
  return graph.extents[extent - first_symbolic];
}

quern_extent extent_of(quern_graph& graph, const ir::Dim& dim) {
  if (dim.fixed()) return dim.constant;
  const int64_t index = std::ranges::find(graph.extents, dim) - graph.extents.begin();
  if (index == std::ssize(graph.extents)) graph.extents.push_back(dim);
  return first_symbolic + index;
}

ir::Shape shape_of(const quern_graph& graph, std::span<const quern_extent> extents) {
  ir::Shape shape;
  for (const quern_extent extent : extents) shape.push_back(dim_of(graph, extent));
  return shape;
}

ir::Value value_of(quern_graph& graph, quern_value id) {
  const ir::Value value = {&graph.builder, id};
  graph.builder.node_of(value);
  return value;
}

// Every failure names the graph and what was being added, as the builder's own do.
template <class Work>
auto naming(quern_graph* graph, std::string_view what, Work work) {
  const std::string mention = fmt::format("the graph \"{}\"", required(graph, "graph")->name);
  try {
    return work(*graph);
  } catch (const Error& failure) {
    const std::string_view message = failure.what();
    if (message.starts_with(fmt::format("cannot add {} to {}", what, mention))) throw;
    fail(failure.code(), "cannot add {} to {}: {}", what, mention, message);
  }
}

template <class Make>
quern_status add(quern_graph* graph, const char* what, quern_value* value, quern_error** error, Make make) {
  return guarded(error, [&] {
    *required(value, "value") = ir::no_value;  // zero would be a value
    *value = naming(graph, required(what, "op"), make).id;
  });
}

const Format& format_named(std::string_view name) {
  std::string names;
  for (const Format* candidate : format::all) {
    if (candidate->name == name) return *candidate;
    names.append(names.empty() ? "" : ", ").append(candidate->name);
  }
  fail(Code::unsupported, "there is no type {}: use one of {}", name, names);
}

// The extent that gives `others`, where it is 1, as many elements as `whole`. The reshape checks it.
ir::Dim inferred(const ir::Type& whole, const ir::Shape& others) {
  const auto elements = [](const ir::Shape& shape) {
    ir::Dim product = shape[0];
    for (const ir::Dim& dim : std::span(shape).subspan(1))
      product = product * (dim.fixed() ? dim.constant : 1);
    return product;
  };
  const ir::Dim all = elements(whole.shape);
  const ir::Dim known = elements(others);
  return known.fixed() ? all / known.constant : ir::Dim(all.multiplier / known.multiplier);
}

}  // namespace

ir::Graph quern_graph::finish() const {
  if (outputs.empty()) fail(Code::invalid_argument, "the graph \"{}\" has no outputs: add one", name);
  return builder.finish(outputs);
}

quern_status quern_graph_create(const char* name, const quern_tensors* tensors, quern_graph** graph,
                                quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(graph, "graph");
    result = new quern_graph(required(name, "name"), tensors != nullptr ? tensors->named : NamedTensors());
  });
}

void quern_graph_free(quern_graph* graph) { delete graph; }

quern_status quern_graph_symbol(quern_graph* graph, const char* name, quern_extent* symbol,
                                quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(symbol, "symbol");
    quern_graph& into = *required(graph, "graph");
    result = extent_of(into, into.builder.symbol(required(name, "name")));
  });
}

quern_status quern_graph_extent(quern_graph* graph, quern_extent extent, int64_t multiplier, int64_t addend,
                                int64_t divisor, quern_extent* result, quern_error** error) {
  return guarded(error, [&] {
    auto& changed = cleared(result, "result");
    changed = naming(graph, "an extent", [&](quern_graph& into) {
      const ir::Dim dim = (dim_of(into, extent) * multiplier + addend) / divisor;
      if (dim.fixed() && dim.constant < 1) fail(Code::invalid_argument, "{} is not positive", dim.constant);
      return extent_of(into, dim);
    });
  });
}

quern_status quern_graph_input(quern_graph* graph, const char* name, int32_t kind, const quern_extent* shape,
                               size_t rank, quern_value* value, quern_error** error) {
  return add(graph, "input", value, error, [&](quern_graph& into) {
    if (kind != QUERN_INPUT_FLOATS && kind != QUERN_INPUT_INDICES) {
      fail(Code::invalid_argument, "the kind is {}: give QUERN_INPUT_FLOATS or QUERN_INPUT_INDICES", kind);
    }
    return into.builder.add(ir::Input{required(name, "name"),
                                      kind == QUERN_INPUT_FLOATS ? ir::Kind::floats : ir::Kind::indices,
                                      shape_of(into, required_array(shape, rank, "shape"))});
  });
}

quern_status quern_graph_weight(quern_graph* graph, const char* name, const int64_t* shape, size_t rank,
                                quern_value* value, quern_error** error) {
  return add(graph, "weight", value, error, [&](quern_graph& into) {
    const std::span expected = required_array(shape, rank, "shape");
    const TensorInfo& tensor = into.tensors.tensors()[into.tensors.readable(required(name, "name"))];
    if (!std::ranges::equal(tensor.shape, expected)) {
      fail(Code::bad_file, "{} is [{}] in {}, and the graph expects [{}]", name,
           fmt::join(tensor.shape, ", "), into.tensors.origin(), fmt::join(expected, ", "));
    }
    return into.builder.add(
        ir::Weight{name, tensor.format, ir::Kind::weight, {expected.begin(), expected.end()}});
  });
}

quern_status quern_graph_weight_from_memory(quern_graph* graph, const char* name, const char* type,
                                            const int64_t* shape, size_t rank, const void* data, size_t bytes,
                                            quern_value* value, quern_error** error) {
  return add(graph, "weight", value, error, [&](quern_graph& into) {
    const std::span extents = required_array(shape, rank, "shape");
    const auto* first = static_cast<const uint8_t*>(required(data, "data"));
    const TensorInfo tensor = {required(name, "name"),
                               {extents.begin(), extents.end()},
                               &format_named(required(type, "type")),
                               type};
    if (into.tensors.has(name))
      fail(Code::invalid_argument, "there is a tensor {} already: use another name", name);
    // This checks the shape. If the bytes are then refused, nothing reads the node.
    const ir::Value weight =
        into.builder.add(ir::Weight{name, tensor.format, ir::Kind::weight, shape_of(into, extents)});
    if (std::cmp_not_equal(bytes, tensor.bytes())) {
      fail(Code::invalid_argument, "{} is {} [{}], which takes {} bytes, not {}", name, type,
           fmt::join(extents, ", "), tensor.bytes(), bytes);
    }
    into.tensors.add(tensor, Bytes::owning({first, first + bytes}));
    return weight;
  });
}

quern_status quern_graph_constant(quern_graph* graph, const float* values, size_t count, quern_value* value,
                                  quern_error** error) {
  return add(graph, "constant", value, error, [&](quern_graph& into) {
    const std::span all = required_array(values, count, "values");
    return into.builder.add(ir::Constant{{all.begin(), all.end()}});
  });
}

quern_status quern_graph_kv_cache(quern_graph* graph, quern_extent pages, int64_t heads, int64_t head_size,
                                  quern_value* value, quern_error** error) {
  return add(graph, "kv_cache", value, error, [&](quern_graph& into) {
    return into.builder.add(ir::KvCache{{dim_of(into, pages), heads, head_size}});
  });
}

quern_status quern_graph_reshape(quern_graph* graph, quern_value operand, const quern_extent* shape,
                                 size_t rank, quern_value* value, quern_error** error) {
  return add(graph, "reshape", value, error, [&](quern_graph& into) {
    const ir::Value x = value_of(into, operand);
    const std::span given = required_array(shape, rank, "shape");
    std::vector<quern_extent> extents(given.begin(), given.end());
    const size_t open = std::ranges::find(extents, -1) - extents.begin();
    if (open < rank) extents[open] = 1;
    ir::Shape dims = shape_of(into, extents);
    if (open < rank) dims[open] = inferred(x.type(), dims);
    return reshape(x, std::move(dims));
  });
}

quern_status quern_graph_op(quern_graph* graph, const char* op, const quern_value* operands,
                            size_t operand_count, const double* attributes, size_t attribute_count,
                            quern_value* value, quern_error** error) {
  return add(graph, op, value, error, [&](quern_graph& into) {
    std::vector<ir::Value> values;
    for (const quern_value id : required_array(operands, operand_count, "operands")) {
      values.push_back(value_of(into, id));
    }
    return into.builder.add_leniently(op_from(op, required_array(attributes, attribute_count, "attributes")),
                                      std::move(values));
  });
}

quern_status quern_graph_output(quern_graph* graph, quern_value value, quern_error** error) {
  return guarded(error, [&] {
    naming(graph, "an output", [&](quern_graph& into) {
      const ir::Value output = into.builder.as_floats(value_of(into, value));
      if (!output.type().dense()) fail(Code::invalid_argument, "a cache stays on its device");
      into.outputs.push_back(output);
    });
  });
}

quern_status quern_graph_get_shape(quern_graph* graph, quern_value value, quern_extent* shape, size_t* rank,
                                   quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(rank, "rank");
    const ir::Type type = value_of(*required(graph, "graph"), value).type();
    std::ranges::transform(type.shape, required(shape, "shape"),
                           [&](const ir::Dim& dim) { return extent_of(*graph, dim); });
    result = type.rank();
  });
}
