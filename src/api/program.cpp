// Compiling and running a user's graph.
#include <algorithm>
#include <set>

#include "api/boundary.h"
#include "api/graph_handles.h"
#include "api/handles.h"
#include "base/resources.h"
#include "runtime/plan.h"

using namespace quern;
using namespace quern::api;

namespace {

QUERN_ENDS_WITH(quern_program_options, device);
QUERN_ENDS_WITH(quern_instance_options, bound_count);

Target target_of(const quern_runtime* runtime, const char* device) {
  return required(runtime, "runtime")->registry.open(or_empty(device));
}

ir::Sizes bounds_of(const quern_instance_options& options) {
  return required_array(options.bounds, options.bound_count, "bounds");
}

void check_count(const ir::Graph& graph, std::string_view what, size_t given, size_t expected) {
  if (given == expected) return;
  fail(Code::invalid_argument, "the graph \"{}\" has {} {}, not {}", graph.name(), expected, what, given);
}

// Enough for extents to be computed safely. An instance holds them to its own bounds too.
ir::Sizes checked_sizes(const ir::Graph& graph, const int64_t* sizes, size_t count) {
  const ir::Sizes all = required_array(sizes, count, "sizes");
  check_count(graph, "symbols", count, graph.symbols().size());
  for (size_t symbol = 0; symbol < count; ++symbol) {
    if (all[symbol] >= 0 && all[symbol] <= ir::largest_symbol) continue;
    fail(Code::invalid_argument, "{} is {}: a size is 0 to {}", graph.symbols()[symbol], all[symbol],
         ir::largest_symbol);
  }
  return all;
}

const ir::Type& type_at(const ir::Graph& graph, ir::Id id, ir::Sizes sizes) {
  const ir::Dim& dim = graph[id].type.shape[0];
  if (dim.at(sizes) < 0) {
    fail(Code::invalid_argument, "{} is {}, too few for {}", graph.symbols()[dim.symbol], sizes[dim.symbol],
         describe(graph, id));
  }
  return graph[id].type;
}

struct Region {
  uintptr_t begin, end;
};

// Checks the caller's array for one input or output, which has `room` elements, and notes where it lies.
template <class Array>
auto* checked_array(const ir::Graph& graph, ir::Id id, ir::Sizes sizes, const Array& array, size_t room,
                    std::vector<Region>& regions) {
  constexpr bool is_input = std::same_as<Array, quern_input>;
  using Pointer = std::conditional_t<is_input, const void*, void*>;
  const ir::Type& type = type_at(graph, id, sizes);
  const auto count = static_cast<size_t>(type.elements(sizes));
  const bool floats = type.kind == ir::Kind::floats;
  const Pointer data = floats ? Pointer{array.floats} : Pointer{array.indices};
  const auto what = [&] {
    return fmt::format("the {} {} of the graph \"{}\"", is_input ? "input" : "output", describe(graph, id),
                       graph.name());
  };
  if (is_input ? room != count : room < count) {
    fail(Code::invalid_argument, "{} has {} elements at these sizes, and its array has {}", what(), count,
         room);
  }
  if (data == nullptr && count > 0) {
    fail(Code::invalid_argument, "{} needs an array of {}, and that is NULL", what(),
         floats ? "floats" : "indices");
  }
  const auto begin = reinterpret_cast<uintptr_t>(data);
  const Region region = {begin, begin + 4 * count};
  const auto overlaps = [&](const Region& other) {
    return std::max(region.begin, other.begin) < std::min(region.end, other.end);
  };
  if (!is_input && std::ranges::any_of(regions, overlaps)) {
    fail(Code::invalid_argument, "{} overlaps another array: give it one of its own", what());
  }
  regions.push_back(region);
  return data;
}

}  // namespace

quern_status quern_program_compile(const quern_runtime* runtime, const quern_graph* graph,
                                   const quern_program_options* options, quern_program** program,
                                   quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(program, "program");
    const auto given = read_struct(options, "options");
    ir::Graph finished = required(graph, "graph")->finish();
    result =
        new quern_program{load_program(target_of(runtime, given.device), std::move(finished), graph->tensors,
                                       resolve_thread_count(given.threads), reporter_from(given.reporter))};
  });
}

void quern_program_free(quern_program* program) { delete program; }

quern_status quern_program_get_output_shape(const quern_program* program, size_t output, const int64_t* sizes,
                                            size_t size_count, int64_t* shape, size_t* rank,
                                            quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(rank, "rank");
    const ir::Graph& graph = required(program, "program")->program->graph();
    if (output >= graph.outputs().size()) {
      fail(Code::invalid_argument, "the graph \"{}\" has no output {}: it has {}", graph.name(), output,
           graph.outputs().size());
    }
    const ir::Sizes all = checked_sizes(graph, sizes, size_count);
    const ir::Type& type = type_at(graph, graph.outputs()[output], all);
    std::ranges::transform(type.shape, required(shape, "shape"),
                           [&](const ir::Dim& dim) { return dim.at(all); });
    result = type.rank();
  });
}

quern_status quern_instance_create(const quern_program* program, const quern_instance_options* options,
                                   quern_instance** instance, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(instance, "instance");
    const auto given = read_struct(options, "options");
    result =
        new quern_instance{Instance(required(program, "program")->program, bounds_of(given), given.threads)};
  });
}

void quern_instance_free(quern_instance* instance) { delete instance; }

quern_status quern_instance_run(quern_instance* instance, const int64_t* sizes, size_t size_count,
                                const quern_input* inputs, size_t input_count, const quern_output* outputs,
                                size_t output_count, quern_error** error) {
  return guarded(error, [&] {
    const ir::Graph& graph = required(instance, "instance")->instance.program().graph();
    const ir::Sizes all = checked_sizes(graph, sizes, size_count);
    check_count(graph, "inputs", input_count, graph.inputs().size());
    check_count(graph, "outputs", output_count, graph.outputs().size());
    std::vector<Region> regions;
    std::vector<const void*> in;
    std::vector<void*> out;
    for (const quern_input& input : required_array(inputs, input_count, "inputs")) {
      in.push_back(checked_array(graph, graph.inputs()[in.size()], all, input, input.count, regions));
    }
    for (const quern_output& output : required_array(outputs, output_count, "outputs")) {
      out.push_back(checked_array(graph, graph.outputs()[out.size()], all, output, output.capacity, regions));
    }
    instance->instance.run(all, in, out);
  });
}

quern_status quern_graph_check_device(const quern_runtime* runtime, const quern_graph* graph,
                                      const char* device, quern_error** error) {
  return guarded(error,
                 [&] { place(required(graph, "graph")->finish(), target_of(runtime, device).alone()); });
}

quern_status quern_graph_get_layout(const quern_runtime* runtime, const quern_graph* graph,
                                    const char* device, quern_value weight, char** layout,
                                    quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(layout, "layout");
    const ir::Graph finished = required(graph, "graph")->finish();
    const ir::Weight* asked =
        weight >= 0 && weight < finished.size() ? finished[weight].as<ir::Weight>() : nullptr;
    if (asked == nullptr)
      fail(Code::invalid_argument, "value %{} is no weight of the graph \"{}\"", weight, graph->name);
    const Program program(target_of(runtime, device), finished, {});
    std::set<std::string> seen;
    std::string names;
    for (const Part& part : program.parts()) {
      for (size_t index = 0; index < part.graph().weights().size(); ++index) {
        if (part.weight(index).label != asked->label) continue;
        const char* name = part.weight_info(index).layout;
        if (seen.insert(name).second) names.append(names.empty() ? "" : ", ").append(name);
      }
    }
    if (seen.empty()) {
      fail(Code::not_found, "{} gets no layout, since no output of the graph \"{}\" needs it", asked->label,
           graph->name);
    }
    result = hand_over(names);
  });
}

quern_status quern_graph_plan(const quern_runtime* runtime, const quern_graph* graph,
                              const quern_program_options* program_options,
                              const quern_instance_options* instance_options, char** json,
                              quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const auto given = read_struct(program_options, "program_options");
    const auto instance = read_struct(instance_options, "instance_options");
    ir::Graph finished = required(graph, "graph")->finish();
    const Program program(target_of(runtime, given.device), std::move(finished),
                          reporter_from(given.reporter));
    result = hand_over(describe_plan(program, graph->tensors, bounds_of(instance), instance.threads));
  });
}
