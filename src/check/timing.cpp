#include "check/timing.h"

#include <algorithm>

#include "base/page_buffer.h"
#include "check/runner.h"
#include "runtime/profile.h"

namespace quern {
namespace {

// Experts that no token picks, and cells that none sees, are not read.
double bytes_moved(const ir::Graph& graph, const RunData& run) {
  const auto input = [&](ir::Id id) {
    return &run.inputs[std::ranges::find(graph.inputs(), id) - graph.inputs().begin()];
  };
  double bytes = 0;
  for (const ir::Id id : graph.outputs())
    bytes += 4.0 * static_cast<double>(graph[id].type.elements(run.sizes));
  for (const Array& array : run.inputs) bytes += 4.0 * static_cast<double>(array.size());
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    for (const ir::Id operand : node.operands) {
      const ir::Type& type = graph[operand].type;
      if (const auto* weight = graph[operand].as<ir::Weight>()) {
        const int64_t picks = node.as<ir::ExpertMatmul>() != nullptr ? node.type.rows(run.sizes) : INT64_MAX;
        bytes += static_cast<double>(
            weight->format->bytes_for(std::min(picks, type.shape[0].constant) * type.inner()));
      } else if (type.kind == ir::Kind::kv_cache && node.as<ir::Attention>() != nullptr) {
        bytes += 4.0 *
                 static_cast<double>((std::ranges::max(input(node.operands[2])->indices) + 1) * type.inner());
      }
    }
  }
  return bytes;
}

// Calls use(run) with a function that does the case's last run, on memory aligned as a device's own would be.
void with_last_run(const Case& test, const Target& target, int threads, auto use) {
  Runner runner(load_program(target, test.graph, test.weights, threads, {}), test.runs, threads);
  for (const RunData& run : test.runs) runner.run(run);
  const RunData& last = test.runs.back();
  std::vector<PageBuffer> memory;
  const auto room = [&](int64_t elements) {
    return memory.emplace_back(4 * elements, "a timed case").data();
  };
  std::vector<const void*> inputs;
  for (const Array& input : last.inputs) {
    uint8_t* copy = room(std::ssize(input));
    std::copy_n(static_cast<const uint8_t*>(input.data()), 4 * input.size(), copy);
    inputs.push_back(copy);
  }
  std::vector<void*> outputs;
  for (const ir::Id id : test.graph.outputs())
    outputs.push_back(room(test.graph[id].type.elements(last.sizes)));
  use([&] { runner.instance().run(last.sizes, inputs, outputs); });
}

}  // namespace

Timing time_case(const Case& test, const Target& target, int threads) {
  using Clock = std::chrono::steady_clock;
  Timing timing = {.bytes = bytes_moved(test.graph, test.runs.back()), .operations = test.operations};
  if (timing.operations == 0)
    timing.operations = static_cast<double>(
        std::max<int64_t>(std::ssize(test.runs.back().inputs[0]),
                          test.graph[test.graph.outputs()[0]].type.elements(test.runs.back().sizes)));

  with_last_run(test, target, threads, [&](auto run) {
    std::vector<double> samples;
    for (const auto end = Clock::now() + std::chrono::milliseconds(100);
         samples.size() < 5 || Clock::now() < end;) {
      const auto start = Clock::now();
      run();
      samples.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::ranges::sort(samples);
    timing.seconds = samples[samples.size() / 2];
  });

  // Profiling costs time, so it has an instance of its own.
  Target profiled = target;
  profiled.profile = std::make_shared<Profile>();
  with_last_run(test, profiled, threads, [&](auto run) {
    run();
    profiled.profile->clear();
    for (int round = 0; round < 3; ++round) run();
  });
  double sum = 0;
  for (const Profile::Total& total : profiled.profile->summary().totals) {
    if (total.role != QUERN_ROLE_KERNEL) continue;
    sum += timing.kernels.emplace_back(total.kernel, static_cast<double>(total.nanoseconds + 1)).second;
  }
  for (auto& [name, share] : timing.kernels) share /= sum;
  return timing;
}

}  // namespace quern
