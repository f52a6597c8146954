#include "runtime/plan.h"

#include <map>
#include <nlohmann/json.hpp>

#include "runtime/weight_reader.h"

namespace quern {
namespace {

using Json = nlohmann::ordered_json;

struct Pools {
  int64_t weights = 0;
  int64_t state = 0;
  int64_t scratch = 0;
  int64_t mapped = 0;
};

// Returns the bytes that are read in place from files.
int64_t add_weights(const Part& part, const TensorSource& source, Json& list) {
  int64_t mapped_bytes = 0;
  const std::vector<WeightReader> readers = find_weights(part.graph(), source);
  for (size_t index = 0; index < readers.size(); ++index) {
    const ir::Weight& weight = part.weight(index);
    const quern_plugin_weight_info info = part.weight_info(index);
    const bool mapped = info.row_step == 0 && readers[index].mapped();
    if (mapped) mapped_bytes += readers[index].bytes();
    std::vector<int64_t> shape;
    for (const ir::Dim& dim : weight.shape) shape.push_back(dim.constant);
    list.push_back({{"name", weight.label},
                    {"type", weight.format->name},
                    {"shape", shape},
                    {"device", part.device().info().name},
                    {"layout", info.layout},
                    {"mapped", mapped},
                    {"bytes", info.row_step == 0 ? readers[index].bytes() : info.bytes}});
  }
  return mapped_bytes;
}

Json kernels_of(const Program& program) {
  std::map<std::pair<std::string, std::string>, int> steps;
  for (const Part& part : program.parts()) {
    for (const Part::Step& step : part.steps()) {
      for (const int32_t kernel : step.kernels)
        ++steps[{part.device().info().name, part.device().kernels()[kernel].name}];
    }
  }
  Json list = Json::array();
  for (const auto& [key, count] : steps)
    list.push_back({{"device", key.first}, {"name", key.second}, {"steps", count}});
  return list;
}

Json fallbacks_of(const Program& program) {
  Json list = Json::array();
  for (const Fallback& fallback : program.fallbacks()) {
    list.push_back({{"node", describe(program.graph(), fallback.node)},
                    {"op", full_name_of(program.graph()[fallback.node].op)},
                    {"action", fallback.moved() ? "moved" : "expanded"},
                    {"device", program.target().devices[fallback.device].info().name},
                    {"reason", fallback.reason}});
  }
  return list;
}

Json split_of(const Program& program) {
  Json list = Json::array();
  for (const Share& share : program.shares())
    list.push_back(
        {{"device", program.target().devices[share.device].info().name}, {"layers", share.layers}});
  return list;
}

Json switched_off_of(const Target& target) {
  Json list = Json::array();
  for (const Device& device : target.devices) {
    for (size_t row = 0; row < device.kernels().size(); ++row) {
      const quern_plugin_kernel& kernel = device.kernels()[row];
      if (device.switched_off()[row] == 0 && kernel.unavailable == nullptr) continue;
      list.push_back(
          {{"device", device.info().name},
           {"name", kernel.name},
           {"reason", kernel.unavailable != nullptr ? kernel.unavailable : "it was switched off"}});
    }
  }
  return list;
}

Json depthwise_of(const Program& program) {
  const auto count = [](const ir::Graph& graph, auto counts) {
    int found = 0;
    for (ir::Id id = 0; id < graph.size(); ++id)
      found += graph[id].as<ir::DepthwiseConv>() != nullptr && counts(id);
    return found;
  };
  int direct = 0;
  for (const Part& part : program.parts()) direct += count(part.graph(), [](ir::Id) { return true; });
  const std::vector<bool> needed = needed_nodes(program.graph());
  return {{"direct", direct},
          {"im2col", count(program.graph(), [&](ir::Id id) { return needed[id]; }) - direct}};
}

}  // namespace

std::string describe_plan(const Program& program, const TensorSource& source, ir::Sizes bounds, int threads) {
  const int64_t staging = program.staging(bounds).bytes;
  std::map<std::string, Pools> pools;
  Json weights = Json::array();
  const std::vector<quern_plugin_memory> memories = memory_of(program.parts(), bounds, threads);
  for (size_t index = 0; const Part& part : program.parts()) {
    const quern_plugin_memory& memory = memories[index++];
    Pools& sums = pools[part.device().info().name];
    sums.weights += memory.weight_bytes + part.copied_bytes(source);
    sums.state += memory.state_bytes;
    sums.scratch += memory.scratch_bytes;
    sums.mapped += add_weights(part, source, weights);
  }
  Json devices = Json::array();
  int64_t total = staging;
  int64_t mapped = 0;
  for (const Device& device : program.target().devices) {
    const auto found = pools.find(device.info().name);
    if (found == pools.end()) continue;
    const Pools& sums = found->second;
    devices.push_back({{"name", found->first},
                       {"weight_bytes", sums.weights},
                       {"state_bytes", sums.state},
                       {"scratch_bytes", sums.scratch},
                       {"mapped_bytes", sums.mapped}});
    total += sums.weights + sums.state + sums.scratch;
    mapped += sums.mapped;
  }
  Json symbols = Json::array();
  for (size_t symbol = 0; symbol < bounds.size(); ++symbol) {
    symbols.push_back({{"name", program.graph().symbols()[symbol]}, {"bound", bounds[symbol]}});
  }
  const Json plan = {{"total_bytes", total},
                     {"mapped_bytes", mapped},
                     {"staging_bytes", staging},
                     {"symbols", symbols},
                     {"devices", devices},
                     {"split", split_of(program)},
                     {"weights", weights},
                     {"kernels", kernels_of(program)},
                     {"depthwise", depthwise_of(program)},
                     {"fallbacks", fallbacks_of(program)},
                     {"switched_off", switched_off_of(program.target())}};
  return plan.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace quern
