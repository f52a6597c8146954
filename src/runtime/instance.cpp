#include "runtime/instance.h"

#include <cstring>
#include <set>
#include <utility>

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
  // With runs to spare, a machine need not wait when its neighbour is slow for a moment.
  lanes_.resize(spans_machines(program_->parts()) ? 2 * program_->parts().size() + 1 : 1);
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
  run_parts(lanes_[0]);
}

void Instance::start(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs) {
  if (stages() == 1) return run(sizes, inputs, outputs);
  try {
    for (; under_way_.size() + 2 > lanes_.size(); under_way_.pop_front()) under_way_.front().get();
    Lane& before = lanes_[last_lane_];
    last_lane_ = (last_lane_ + 1) % lanes_.size();
    Lane& lane = lanes_[last_lane_];
    prepare(lane, sizes, inputs, outputs);
    lane.kept_inputs.resize(inputs.size());
    for (size_t input = 0; const ir::Id id : program_->graph().inputs()) {
      const auto* bytes = static_cast<const uint8_t*>(inputs[input]);
      std::vector<uint8_t>& kept = lane.kept_inputs[input++];
      kept.assign(bytes, bytes + 4 * program_->graph()[id].type.elements(sizes));
      lane.homes[id] = kept.data();
    }
    if (!std::exchange(last_is_held_, true)) return;
    before.passed.resize(parts_.size());
    for (std::promise<void>& passed : before.passed) lane.may_enter.push_back(passed.get_future());
    under_way_.push_back(std::async(std::launch::async, [this, &before] { run_parts(before); }));
  } catch (...) {
    drop_all();
    throw;
  }
}

void Instance::finish() {
  try {
    if (std::exchange(last_is_held_, false)) run_parts(lanes_[last_lane_]);
    for (; !under_way_.empty(); under_way_.pop_front()) under_way_.front().get();
  } catch (...) {
    drop_all();
    throw;
  }
}

void Instance::drop_all() {
  last_is_held_ = false;
  under_way_.clear();  // which waits for them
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
  lane.passed.clear();
  lane.may_enter.clear();
}

// A failure passes to the runs behind this one.
void Instance::run_parts(Lane& lane) {
  const ir::Graph& graph = program_->graph();
  for (size_t part = 0; part < parts_.size(); ++part) {
    try {
      if (!lane.may_enter.empty()) lane.may_enter[part].get();
      run_part(parts_[part], lane);
    } catch (...) {
      if (!lane.passed.empty()) lane.passed[part].set_exception(std::current_exception());
      throw;
    }
    if (!lane.passed.empty()) lane.passed[part].set_value();
  }
  // An output may be an input, or the same as another output.
  for (size_t index = 0; index < lane.outputs.size(); ++index) {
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
