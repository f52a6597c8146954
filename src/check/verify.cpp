#include "check/verify.h"

#include <nlohmann/json.hpp>

#include "check/case_file.h"
#include "check/divergence.h"
#include "check/judge.h"
#include "runtime/layer_split.h"
#include "runtime/profile.h"

namespace quern {
namespace {

using Json = nlohmann::ordered_json;

std::vector<int64_t> shape_at(const ir::Type& type, ir::Sizes sizes) {
  std::vector<int64_t> shape;
  for (const ir::Dim& dim : type.shape) shape.push_back(dim.at(sizes));
  return shape;
}

// Those that the case's last run uses: the kernels for its last op, other kernels, and then fusions and
// layouts.
Json kernels_of(const Case& test, Target target, int threads) {
  target.profile = std::make_shared<Profile>();
  const auto program = load_program(target, test.graph, test.weights, 1, {});
  Runner runner(program, test.runs, threads);
  for (const RunData& run : test.runs) {
    target.profile->clear();
    runner.run(run);
  }
  std::vector<Profile::Total> totals = target.profile->summary().totals;
  const std::string op = full_name_of(test.graph[test.graph.outputs()[0]].op);
  std::ranges::stable_sort(totals, {}, [&](const Profile::Total& total) {
    const auto serves = [&](const quern_plugin_kernel& row) {
      return row.name == total.kernel && names_start_of(row.op, op);
    };
    return std::pair(total.role, std::ranges::none_of(target.devices[0].kernels(), serves));
  });
  std::vector<std::string> names;
  std::vector<std::string> others;
  names.reserve(totals.size());
  for (const Profile::Total& total : totals) {
    names.push_back(total.device == target.info().name ? total.kernel : total.kernel + " on " + total.device);
  }
  // A step is timed under one kernel, but a fused one may use more.
  for (const Part& part : program->parts()) {
    for (const Part::Step& step : part.steps()) {
      for (const int32_t kernel : step.kernels) {
        const std::string name = part.device().kernels()[kernel].name;
        const bool is_new = std::ranges::count(names, name) + std::ranges::count(others, name) == 0;
        if (is_new && part.device().info().name == target.info().name) others.push_back(name);
      }
    }
  }
  return {{"kernels", names}, {"related_kernels", others}};
}

bool fails(const Case& test, const Target& device, const Target& trusted, int threads, double tolerance) {
  const Outputs expected = run_case(test, trusted, threads).back();
  const ir::Type& type = test.graph[test.graph.outputs()[0]].type;
  return compare(run_case(test, device, threads).back()[0], expected[0], type).error > tolerance;
}

// Numbers from a seed take no room, and keep the user's model private. They serve if the fault survives them.
Json write_smallest(const Divergence& found, const Target& device, const Target& trusted,
                    const std::string& note, const Path& path, int threads) {
  Seeded chosen;
  bool reproduces = false;
  for (const Seeded seeded : {Seeded{true, true}, {true, false}, {false, true}, {false, false}}) {
    chosen = seeded;
    reproduces = fails(with_seeded_data(found.test, seeded), device, trusted, threads, found.tolerance);
    if (reproduces) break;
  }
  write_case(found.test, chosen, note, path);
  return {{"path", to_utf8(path)},
          {"bytes", is_regular_file(path) ? file_size(path) : 0},
          {"reproduces", reproduces},
          {"holds_weights", !chosen.weights && !found.test.weights.infos.empty()},
          {"holds_activations", !chosen.inputs}};
}

Json divergence_json(const ir::Graph& graph, ir::Id node, const RunData& run, const Difference& difference,
                     double tolerance) {
  return {{"node", describe(graph, node)},
          {"op", full_name_of(graph[node].op)},
          {"run", run.label},
          {"shape", shape_at(graph[node].type, run.sizes)},
          {"error", std::min(difference.error, 1e308)},
          {"tolerance", tolerance},
          {"summary", describe(difference, tolerance, graph[node].type)}};
}

Json step_json(const Divergence& found, const Workload& workload, const Target& device, int threads) {
  const RunData& run = workload.runs[found.run];
  Json json = divergence_json(workload.graph, found.node, run, found.difference, found.tolerance);
  json.update(kernels_of(found.test, device, threads));
  const ir::Graph& step = found.test.graph;
  for (ir::Id id = 0; id < step.size(); ++id) {
    const auto* weight = step[id].as<ir::Weight>();
    const auto* input = step[id].as<ir::Input>();
    if (weight != nullptr || input != nullptr) {
      json["operands"].push_back({{"name", weight != nullptr ? weight->label : input->label},
                                  {"type", weight != nullptr                 ? weight->format->name
                                           : input->kind == ir::Kind::floats ? "floats"
                                                                             : "indices"},
                                  {"shape", shape_at(step[id].type, run.sizes)}});
    } else if (!step[id].operands.empty()) {
      json["ops"].push_back(full_name_of(step[id].op));
    }
  }
  return json;
}

// Giving out every value changes where values lie, and when. This finds what goes wrong only in the real
// plan.
Json whole_run_json(const std::shared_ptr<Program>& program, const Workload& workload,
                    const TensorSource& source, const Trace& steps, int threads, const Reporter& reporter) {
  program->load_weights(source, threads, reporter);
  Runner runner(program, workload.runs, threads);
  const double tolerance = tolerance_for(steps.rounds | rounds_of(*program), Data::real);
  for (size_t run = 0; run < workload.runs.size(); ++run) {
    reporter.progress("running the whole model", run, workload.runs.size());
    const Outputs actual = runner.run(workload.runs[run]);
    for (size_t index = 0; index < actual.size(); ++index) {
      const ir::Id node = workload.graph.outputs()[index];
      const Difference difference =
          compare(actual[index], steps.outputs[run][index], workload.graph[node].type);
      if (difference.error > tolerance)
        return divergence_json(workload.graph, node, workload.runs[run], difference, tolerance);
    }
  }
  return {};
}

}  // namespace

std::string verify(const Workload& workload, const TensorSource& source, const Target& device,
                   const Target& trusted, const VerifyOptions& options, const Reporter& reporter) {
  // The steps are traced a few layers at a time, so the device runs them all even if the whole must be split.
  const auto program = compile_to_fit(device, workload.graph, bounds_for(workload.graph, workload.runs),
                                      options.threads, reporter);
  Trace steps =
      trace(Program(device, workload.graph, {}), workload.runs, source, trusted, options.threads, reporter);
  Json divergence;
  if (steps.divergence) {
    Divergence& found = *steps.divergence;
    const auto shows = [&](const Case& test) {
      return fails(test, device, trusted, options.threads, found.tolerance);
    };
    if (!shows(found.test) && shows(found.with_producers)) found.test = found.with_producers;
    divergence = step_json(found, workload, device, options.threads);
    const std::string note = fmt::format(
        "On {} ({}, {}), {} had {}", device.info().name, device.info().description, device.info().variant,
        divergence["node"].get<std::string>(), divergence["summary"].get<std::string>());
    if (options.case_file) {
      divergence["case"] = write_smallest(found, device, trusted, note, *options.case_file, options.threads);
    }
  } else if (steps.values == 0) {
    fail(Code::unsupported,
         "device {} runs no part of this model, so nothing was verified: `quern plan` gives the reasons",
         device.info().name);
  } else {
    divergence = whole_run_json(program, workload, source, steps, options.threads, reporter);
  }
  std::vector<std::string> labels;
  labels.reserve(workload.runs.size());
  for (const RunData& run : workload.runs) labels.push_back(run.label);
  const Json result = {{"passed", divergence.is_null()},
                       {"device", device.info().name},
                       {"against", trusted.info().name},
                       {"runs", labels},
                       {"values", steps.values},
                       {"moved_values", steps.moved_values},
                       {"largest_error", steps.largest_error},
                       {"divergence", divergence}};
  return result.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace quern
