#include "check/judge.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/profile.h"

namespace quern {
namespace {

struct Attempt {
  std::string label;
  int threads;
  bool guarded;
};

class Judge {
 public:
  Judge(const Case& test, const std::vector<Outputs>& expected) : test_(test), expected_(expected) {}

  // False if it failed.
  bool attempt(Target target, const Attempt& how) {
    // A device may run differently when it is timed, so the plain attempt is not.
    const auto profile = std::make_shared<Profile>();
    target.profile = how.guarded ? profile : nullptr;
    std::set<std::string> kernels;
    std::string problem;
    try {
      // Another kernel's right answer would hide the fault.
      std::string replaced;
      const Reporter reporter = {[&](std::string_view warning) {
        if (warning.find("failed its self-test") != std::string_view::npos) replaced = warning;
      }};
      const auto program = load_program(target, test_.graph, test_.weights, 1, reporter);
      if (!replaced.empty()) fail(Code::device, "{}", replaced);
      if (first_.empty()) result.expanded = !program->fallbacks().empty();
      Runner runner(program, test_.runs, how.threads, how.guarded, how.guarded ? 0 : 3);
      std::vector<Outputs> actual;
      for (int round = how.guarded ? 1 : 0; round < 2; ++round) {  // the second finds dirty memory
        actual.clear();
        for (const RunData& run : test_.runs) actual.push_back(runner.run(run));
      }
      for (const Profile::Total& total : profile->summary().totals) {
        if (total.device == target.info().name) kernels.insert(total.kernel);
      }
      problem = problem_in(actual, rounds_of(*program));
    } catch (const Error& error) {
      problem = error.what();
    }
    result.kernels.insert(kernels.begin(), kernels.end());
    if (problem.empty()) return true;
    result.outcome = Judgement::Outcome::failed;
    result.reason = problem + how.label;
    if (!kernels.empty()) result.reason += fmt::format("; it ran {}", fmt::join(kernels, ", "));
    return false;
  }

  Judgement result;

 private:
  std::string problem_in(const std::vector<Outputs>& actual, uint32_t rounds) {
    if (first_.empty()) {
      first_ = actual;
      first_rounds_ = rounds;
    }
    for (size_t run = 0; run < actual.size(); ++run) {
      for (size_t output = 0; output < actual[run].size(); ++output) {
        const ir::Id id = test_.graph.outputs()[output];
        const auto against = [&](const Array& other, uint32_t both_round, const char* what) -> std::string {
          const Difference difference = compare(actual[run][output], other, test_.graph[id].type);
          const double tolerance = tolerance_for(both_round, test_.data);
          result.error = std::max(result.error, difference.error);
          if (difference.error <= tolerance) return "";
          return fmt::format("{} has{} {}", describe(test_.graph, id), what,
                             describe(difference, tolerance, test_.graph[id].type));
        };
        std::string problem = against(expected_[run][output], rounds, "");
        if (problem.empty() && test_.in_pairs)
          problem = against(actual[run][output ^ 1], rounds, ", against its twin,");
        if (problem.empty() && test_.data == Data::exact) {
          problem =
              against(first_[run][output], rounds | first_rounds_, ", against the device's first answer,");
        }
        if (!problem.empty()) return problem;
      }
    }
    return "";
  }

  const Case& test_;
  const std::vector<Outputs>& expected_;
  std::vector<Outputs> first_;
  uint32_t first_rounds_ = 0;
};

// Why the target's first device cannot make the outputs; empty if it can.
std::string obstacle(const ir::Graph& graph, const Target& target) {
  try {
    for (const Fallback& fallback : place(graph, target).fallbacks) {
      if (fallback.moved() && std::ranges::count(graph.outputs(), fallback.node) > 0) return fallback.reason;
    }
    return "";
  } catch (const Unplaceable& error) {
    return error.reason();
  }
}

// A kernel of the same op that has run since; empty if there is none.
std::string replacement(const Device& device, std::string_view kernel, const std::set<std::string>& before,
                        const std::set<std::string>& after) {
  const auto replaced = std::ranges::find(device.kernels(), kernel, &quern_plugin_kernel::name);
  for (const quern_plugin_kernel& row : device.kernels()) {
    if (row.role == QUERN_ROLE_KERNEL && std::string_view(row.op) == replaced->op &&
        after.contains(row.name) && !before.contains(row.name))
      return row.name;
  }
  return "";
}

}  // namespace

std::vector<Outputs> run_case(const Case& test, const Target& target, int threads) {
  Runner runner(load_program(target, test.graph, test.weights, 1, {}), test.runs, threads);
  std::vector<Outputs> outputs;
  outputs.reserve(test.runs.size());
  for (const RunData& run : test.runs) outputs.push_back(runner.run(run));
  return outputs;
}

Judgement judge(const Case& test, const Target& target,
                const std::function<const std::vector<Outputs>&()>& expected, int threads, bool thorough,
                std::set<std::string>* followed) {
  if (std::string reason = obstacle(test.graph, target); !reason.empty())
    return {Judgement::Outcome::skipped, std::move(reason)};
  Judge judge(test, expected());
  if (!judge.attempt(target, {"", threads, true}) ||
      !judge.attempt(target, {", in a second run with one thread", 1, false}) || !thorough) {
    return judge.result;
  }
  for (const std::string& first : std::set(judge.result.kernels)) {
    Target without = target;
    std::vector<std::string> off;
    for (std::string kernel = first; !kernel.empty();) {
      without.devices[0].switch_off(off.emplace_back(kernel));
      const std::set<std::string> before = judge.result.kernels;
      if (!obstacle(test.graph, without).empty()) break;
      if (!judge.attempt(without, {fmt::format(", with {} off", fmt::join(off, " and ")), threads, true}))
        return judge.result;
      kernel = replacement(target.devices[0], kernel, before, judge.result.kernels);
      if (followed == nullptr || !followed->insert(kernel).second) break;
    }
  }
  return judge.result;
}

}  // namespace quern
