// Builds a graph with random weights and inputs, and runs it on a device.
#pragma once

#include "check/judge.h"
#include "runtime/registry.h"
#include "support/helpers.h"

namespace quern {

struct Sample : CaseBuilder {
  using CaseBuilder::CaseBuilder;

  ir::Graph graph() const { return builder.finish(outputs); }
  std::shared_ptr<const Program> compile(const Target& target) const {
    return load_program(target, graph(), tensors, 2, {});
  }
  // The first output.
  std::vector<float> run(const Target& target, int threads = 1) const {
    return run_case(finish(outputs), target, threads).back()[0].floats;
  }

  std::vector<ir::Value> outputs;
};

// With the CPU and the reference behind it.
inline Target open_target(std::string_view names, RuntimeOptions options = {}) {
  if (options.backend_path.empty()) options.backend_path = {plugins()};
  return Registry(std::move(options), {}).open(names);
}

inline Target open_device(std::string_view name, RuntimeOptions options = {}) {
  return open_target(name, std::move(options)).alone();
}

}  // namespace quern
