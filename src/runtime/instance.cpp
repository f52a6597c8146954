#include "runtime/instance.h"

#include <cstring>
#include <set>
#include <utility>

#include "base/parallel.h"
#include "base/resources.h"
#include "runtime/profile.h"

namespace quern {
namespace {

void check_count(std::string_view what, size_t given, size_t expected) {
  if (given != expected) fail(Code::invalid_argument, "the graph has {} {}, not {}", expected, what, given);
}

// Parts on one device share its memory, and local devices may share the cores.
bool spans_machines(const std::deque<Part>& parts) {
  std::set<std::string> devices;
  for (const Part& part : parts)
    devices.insert(part.device().info().is_remote ? part.device().info().name : "");
  return parts.size() > 1 && devices.size() == parts.size();
}

}  // namespace

Instance::Instance(std::shared_ptr<const Program> program, ir::Sizes bounds, int threads, bool guarded)
    : program_(std::move(program)), check_(program_->graph(), bounds) {
  const Program::Staging staging = program_->staging(bounds);
  lanes_.resize(spans_machines(program_->parts()) ? program_->parts().size() : 1);
  for (Lane& lane : lanes_) {
    lane.staging = PageBuffer(staging.bytes, "values that pass between devices: use a smaller batch");
    for (const int64_t offset : staging.offsets)
      lane.homes.push_back(offset < 0 ? nullptr : lane.staging.data() + offset);
  }
  for (size_t output = 0; output < program_->graph().outputs().size(); ++output)
    may_skip_.push_back(program_->may_skip(output));

  quern_plugin_instance_config config = {bounds.data(), resolve_thread_count(threads)};
  if (guarded) config.flags |= QUERN_INSTANCE_GUARDED;
  if (program_->target().profile) config.flags |= QUERN_INSTANCE_PROFILE;
  parts_.reserve(program_->parts().size());
  for (const Part& part : program_->parts()) {
    const Plugin& plugin = part.device().plugin();
    parts_.push_back({&part,
                      {nullptr, plugin.table->free_instance},
                      std::vector<const void*>(part.graph().inputs().size()),
                      std::vector<void*>(part.outputs().size())});
  }
  const std::vector<size_t> lenders = lenders_of(program_->parts(), bounds, threads);
  for (const bool borrows : {false, true}) {
    if (borrows) config.flags |= QUERN_INSTANCE_BORROWS;
    for (size_t index = 0; index < parts_.size(); ++index) {
      if ((lenders[index] != index) != borrows) continue;
      const Part& part = *parts_[index].part;
      config.lender = parts_[lenders[index]].handle.get();
      quern_plugin_instance* made = nullptr;
      part.device().plugin().call(&quern_plugin::instantiate, part.handle(), &config, &made);
      parts_[index].handle.reset(made);
    }
  }
}

void Instance::run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs) {
  finish();
  prepare(lanes_[0], sizes, inputs, outputs);
  do advance(lanes_[0]);
  while (lanes_[0].next_part < parts_.size());
}

void Instance::start(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs) {
  if (stages() == 1) return run(sizes, inputs, outputs);
  const size_t index = under_way_.empty() ? 0 : (under_way_.back() + 1) % lanes_.size();
  Lane& lane = lanes_[index];
  try {
    prepare(lane, sizes, inputs, outputs);
    lane.kept_inputs.resize(inputs.size());
    for (size_t input = 0; const ir::Id id : program_->graph().inputs()) {
      const auto* bytes = static_cast<const uint8_t*>(inputs[input]);
      std::vector<uint8_t>& kept = lane.kept_inputs[input++];
      kept.assign(bytes, bytes + 4 * program_->graph()[id].type.elements(sizes));
      lane.homes[id] = kept.data();
    }
    under_way_.push_back(index);
  } catch (...) {
    under_way_.clear();
    throw;
  }
  advance_all();
}

void Instance::finish() {
  while (!under_way_.empty()) advance_all();
}

void Instance::advance_all() {
  std::deque<size_t> moving = std::exchange(under_way_, {});
  parallel_for(static_cast<int>(moving.size()), std::ssize(moving),
               [&](int64_t index, int /*worker*/) { advance(lanes_[moving[index]]); });
  if (lanes_[moving.front()].next_part == parts_.size()) moving.pop_front();
  under_way_ = std::move(moving);
}

void Instance::prepare(Lane& lane, ir::Sizes sizes, std::span<const void* const> inputs,
                       std::span<void* const> outputs) {
  const ir::Graph& graph = program_->graph();
  check_count("symbols", sizes.size(), graph.symbols().size());
  check_count("inputs", inputs.size(), graph.inputs().size());
  check_count("outputs", outputs.size(), graph.outputs().size());
  check_(sizes, inputs);
  for (const ir::Id id : graph.outputs()) lane.homes[id] = nullptr;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ir::Id id = graph.outputs()[index];
    if (outputs[index] != nullptr) {
      lane.homes[id] = outputs[index];
    } else if (!may_skip_[index] && graph[id].type.elements(sizes) > 0) {
      fail(Code::invalid_argument, "the output {} cannot be left out: give it an array", describe(graph, id));
    }
  }
  for (size_t index = 0; index < inputs.size(); ++index)
    lane.homes[graph.inputs()[index]] = const_cast<void*>(inputs[index]);
  lane.sizes.assign(sizes.begin(), sizes.end());
  lane.outputs.assign(outputs.begin(), outputs.end());
  lane.next_part = 0;
}

void Instance::advance(Lane& lane) {
  const ir::Graph& graph = program_->graph();
  if (lane.next_part < parts_.size()) run_part(parts_[lane.next_part++], lane);
  // An output may be an input, or the same as another output.
  for (size_t index = 0; lane.next_part == parts_.size() && index < lane.outputs.size(); ++index) {
    const ir::Id id = graph.outputs()[index];
    const int64_t bytes = 4 * graph[id].type.elements(lane.sizes);
    if (lane.outputs[index] != nullptr && lane.homes[id] != lane.outputs[index] && bytes > 0)
      std::memcpy(lane.outputs[index], lane.homes[id], bytes);
  }
}

void Instance::run_part(PartInstance& instance, const Lane& lane) {
  const Part& part = *instance.part;
  for (size_t index = 0; index < instance.inputs.size(); ++index)
    instance.inputs[index] = lane.homes[part.input(index)];
  for (size_t index = 0; index < instance.outputs.size(); ++index)
    instance.outputs[index] = lane.homes[part.outputs()[index]];
  const Plugin& plugin = part.device().plugin();
  const quern_plugin_run arguments = {lane.sizes.data(), instance.inputs.data(), instance.outputs.data()};
  Profile* profile = program_->target().profile.get();
  const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
  plugin.call(&quern_plugin::submit, instance.handle.get(), &arguments);
  for (int32_t done = 0; plugin.table->poll != nullptr && done == 0;) {
    plugin.call(&quern_plugin::poll, instance.handle.get(), 1, &done);
  }
  if (profile != nullptr) profile->add_run(program_->graph(), part, instance.handle.get(), start);
}

}  // namespace quern
