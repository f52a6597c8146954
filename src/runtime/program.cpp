#include "runtime/program.h"

#include <algorithm>
#include <map>

#include "base/numbers.h"
#include "ir/run_check.h"

namespace quern {

Program::Program(Target target, ir::Graph graph, const Reporter& reporter, std::vector<Share> shares)
    : target_(std::move(target)), graph_(std::move(graph)), shares_(std::move(shares)) {
  Placement placement = place(graph_, target_, shares_);
  fallbacks_ = std::move(placement.fallbacks);
  std::map<std::string, int> moved;
  for (const Fallback& fallback : fallbacks_) {
    if (!fallback.moved()) continue;
    ++moved[fmt::format("{} runs on {} and not on {}: {}", full_name_of(graph_[fallback.node].op),
                        target_.devices[fallback.device].info().name,
                        target_.devices[fallback.preferred].info().name, fallback.reason)];
  }
  for (const auto& [message, count] : moved) {
    reporter.warn(fmt::format("{} ({} node{})", message, count, count == 1 ? "" : "s"));
  }
  for (Placement::Part& part : placement.parts) {
    const size_t device = part.device;
    parts_.emplace_back(target_.devices[device], std::move(part), reporter);
  }
}

void Program::load_weights(const TensorSource& source, int threads, const Reporter& reporter) {
  std::vector<int64_t> starts = {0};
  for (const Part& part : parts_) {
    starts.push_back(starts.back());
    for (const ir::Id id : part.graph().weights()) {
      starts.back() +=
          part.graph()[id].as<ir::Weight>()->format->bytes_for(part.graph()[id].type.elements({}));
    }
  }
  for (size_t part = 0; part < parts_.size(); ++part) {
    parts_[part].load_weights(source, threads, [&](int64_t done) {
      reporter.progress("loading", starts[part] + done, starts.back());
    });
  }
  reporter.progress("loading", starts.back(), starts.back());
}

bool Program::may_skip(size_t output) const {
  const ir::Id id = graph_.outputs()[output];
  bool made_apart = false;
  for (const Part& part : parts_) {
    if (std::ranges::count(part.outputs(), id) > 0) made_apart = part.device().has_own_memory();
    for (size_t index = 0; index < part.graph().inputs().size(); ++index) {
      if (part.input(index) == id) return false;
    }
  }
  return made_apart;
}

Program::Staging Program::staging(ir::Sizes bounds) const {
  check_bounds(graph_, bounds);
  Staging staging = {std::vector<int64_t>(graph_.size(), -1)};
  for (const Part& part : parts_) {
    for (const ir::Id id : part.outputs()) {
      if (std::ranges::count(graph_.outputs(), id) > 0) continue;
      staging.offsets[id] = staging.bytes;
      staging.bytes = std::min<int64_t>(staging.bytes + round_up(4 * graph_[id].type.elements(bounds), 64),
                                        INT64_MAX / 4);
    }
  }
  return staging;
}

std::shared_ptr<const Program> load_program(Target target, ir::Graph graph, const TensorSource& source,
                                            int threads, const Reporter& reporter) {
  auto program = std::make_shared<Program>(std::move(target), std::move(graph), reporter);
  program->load_weights(source, threads, reporter);
  return program;
}

}  // namespace quern
