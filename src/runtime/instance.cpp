#include "runtime/instance.h"

#include <cstring>

#include "base/resources.h"
#include "runtime/profile.h"

namespace quern {
namespace {

void check_count(std::string_view what, size_t given, size_t expected) {
  if (given != expected) fail(Code::invalid_argument, "the graph has {} {}, not {}", expected, what, given);
}

}  // namespace

Instance::Instance(std::shared_ptr<const Program> program, ir::Sizes bounds, int threads, bool guarded)
    : program_(std::move(program)), check_(program_->graph(), bounds) {
  const Program::Staging staging = program_->staging(bounds);
  staging_ = PageBuffer(staging.bytes, "values that pass between devices: use a smaller batch");
  for (const int64_t offset : staging.offsets)
    homes_.push_back(offset < 0 ? nullptr : staging_.data() + offset);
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
  const ir::Graph& graph = program_->graph();
  check_count("symbols", sizes.size(), graph.symbols().size());
  check_count("inputs", inputs.size(), graph.inputs().size());
  check_count("outputs", outputs.size(), graph.outputs().size());
  check_(sizes, inputs);
  for (const ir::Id id : graph.outputs()) homes_[id] = nullptr;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ir::Id id = graph.outputs()[index];
    if (outputs[index] != nullptr) {
      homes_[id] = outputs[index];
    } else if (!may_skip_[index] && graph[id].type.elements(sizes) > 0) {
      fail(Code::invalid_argument, "the output {} cannot be left out: give it an array", describe(graph, id));
    }
  }
  for (size_t index = 0; index < inputs.size(); ++index)
    homes_[graph.inputs()[index]] = const_cast<void*>(inputs[index]);
  for (PartInstance& part : parts_) run_part(part, sizes);
  // An output may be an input, or the same as another output.
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ir::Id id = graph.outputs()[index];
    const int64_t bytes = 4 * graph[id].type.elements(sizes);
    if (outputs[index] != nullptr && homes_[id] != outputs[index] && bytes > 0)
      std::memcpy(outputs[index], homes_[id], bytes);
  }
}

void Instance::run_part(PartInstance& instance, ir::Sizes sizes) {
  const Part& part = *instance.part;
  for (size_t index = 0; index < instance.inputs.size(); ++index)
    instance.inputs[index] = homes_[part.input(index)];
  for (size_t index = 0; index < instance.outputs.size(); ++index)
    instance.outputs[index] = homes_[part.outputs()[index]];
  const Plugin& plugin = part.device().plugin();
  const quern_plugin_run arguments = {sizes.data(), instance.inputs.data(), instance.outputs.data()};
  Profile* profile = program_->target().profile.get();
  const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
  plugin.call(&quern_plugin::submit, instance.handle.get(), &arguments);
  for (int32_t done = 0; plugin.table->poll != nullptr && done == 0;) {
    plugin.call(&quern_plugin::poll, instance.handle.get(), 1, &done);
  }
  if (profile != nullptr) profile->add_run(program_->graph(), part, instance.handle.get(), start);
}

}  // namespace quern
