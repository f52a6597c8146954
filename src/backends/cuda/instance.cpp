// A run copies its inputs in, launches its steps or replays a recording of them, and copies its outputs out.
#include "backends/cuda/instance.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "backends/kit/replay.h"
#include "backends/kit/step_ledger.h"

namespace quern::cuda {
namespace {

// Up to this many bytes each way cross through pinned memory, by kernels that are part of the recording.
constexpr int64_t most_transferred_bytes = 64 << 10;
// Up to this many are copied through pinned memory, which is several times quicker than ordinary memory.
constexpr int64_t most_pinned_outputs = 32 << 20;
constexpr size_t most_recordings = 64;
constexpr int64_t counter_bytes = sizeof(int) * most_split_blocks;
constexpr std::string_view working_memory = "the cache and working memory: use a smaller context or batch";

kit::InstancePlan plan_buffers(const Lowered& lowered, const kit::InstanceConfig& config) {
  std::vector<kit::Access> accesses = kit::accesses_of(lowered.steps);
  accesses.push_back({.reads = lowered.outputs});
  std::vector<int> phases(accesses.size());
  std::iota(phases.begin(), phases.end(), 0);
  return {lowered.buffers, accesses, phases, config, alignment};
}

// The inputs come last.
struct Plan : kit::InstancePlan {
  Plan(const Compiled& program, const kit::InstanceConfig& config)
      : kit::InstancePlan(plan_buffers(program.lowered, config)), first_input(bytes) {
    for (const ir::Id id : program.graph.inputs())
      inputs.push_back(append(4 * program.graph[id].type.elements(config.bounds)));
  }

  int64_t first_input;
  std::vector<int64_t> inputs;
};

std::vector<bool> needed_steps(const Lowered& lowered, std::span<void* const> outputs) {
  return kit::needed_steps(kit::accesses_of(lowered.steps), lowered.buffers, lowered.outputs,
                           {outputs.begin(), outputs.end()});
}

class Instance final : public kit::Instance {
 public:
  Instance(const Compiled& program, const kit::InstanceConfig& config)
      : program_(program),
        plan_(program, config),
        matters_(kit::symbols_in_launches(program.graph)),
        counters_(allocate(counter_bytes, working_memory)),
        stream_(new_stream()) {
    const auto* lender = kit::lender_with<Instance>(scratch_bytes(), config);
    memory_ = allocate(lender != nullptr ? plan_.state_bytes : plan_.bytes, working_memory);
    scratch_ = lender != nullptr ? lender->scratch_ : memory_.get() + plan_.state_bytes;
    for (size_t index = 0; const kit::Buffer& buffer : program.lowered.buffers) {
      const int64_t offset =
          buffer.pool == kit::Pool::input ? plan_.inputs[buffer.index] : plan_.offsets[index];
      addresses_.push_back(buffer.pool == kit::Pool::weights ? program.stored[buffer.index]
                                                             : address(offset));
      ++index;
    }
    // The first half is for inputs, and the second for outputs.
    transferred_ = allocate_pinned(2 * most_transferred_bytes);
    transfers_inputs_ = !plan_.guarded && plan_.bytes - plan_.first_input <= most_transferred_bytes;
    for (size_t index = 0; config.profiled && index <= program.lowered.steps.size(); ++index)
      marks_.push_back(new_event());
    clear_from(0);
  }

  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() override {
    if (cudaSetDevice(program_.gpu.ordinal) == cudaSuccess) cudaStreamSynchronize(stream_.get());
  }

  void submit(const kit::Run& run) override {
    program_.gpu.enter();
    if (plan_.guarded) clear_from(plan_.state_bytes);
    send_inputs(run);
    sizes_.assign(run.sizes.begin(), run.sizes.end());
    list_outputs(run);
    if (cudaGraphExec_t recording = recording_for(run)) {
      check(cudaGraphLaunch(recording, stream_.get()), "replaying a run");
    } else {
      needed_ = needed_steps(program_.lowered, run.outputs);
      launch_steps();
      check(cudaGetLastError(), "launching a kernel");
    }
    for (const Output& output : outputs_) {
      if (!transfers_outputs_)
        copy(output.pinned != nullptr ? output.pinned : output.target, output.source, output.bytes);
    }
  }

  bool poll(bool wait) override {
    program_.gpu.enter();
    const cudaError_t status = wait ? cudaStreamSynchronize(stream_.get()) : cudaStreamQuery(stream_.get());
    if (status == cudaErrorNotReady) return false;
    check(status, "running");
    for (const Output& output : outputs_) {
      if (output.pinned != nullptr) std::memcpy(output.target, output.pinned, output.bytes);
    }
    outputs_.clear();
    if (plan_.guarded) {
      std::vector<uint8_t> whole(plan_.bytes);
      copy(whole.data(), memory_.get(), plan_.bytes);
      check(cudaStreamSynchronize(stream_.get()), "reading the guards");
      plan_.check_guards(whole.data());
    }
    return true;
  }

  std::span<const quern_plugin_event> events() override {
    program_.gpu.enter();
    events_.clear();
    int64_t begin = 0;
    for (int32_t index = 0; index + 1 < std::ssize(marks_); ++index) {
      const Step& step = program_.lowered.steps[index];
      float milliseconds = 0;
      if (!has_work(index) ||
          cudaEventElapsedTime(&milliseconds, marks_[0].get(), marks_[index + 1].get()) != cudaSuccess)
        continue;
      events_.push_back({index, step.kernel ? step.kernel(sizes_) : step.info.kernels[0], 0, begin,
                         static_cast<int64_t>(milliseconds * 1e6)});
      begin = events_.back().end;
    }
    return events_;
  }

  int64_t scratch_bytes() const { return plan_.scratch_bytes(); }

 private:
  struct Output {
    const uint8_t* source;
    uint8_t* pinned;  // on its way, if it passes through any
    void* target;
    int64_t bytes;
  };

  uint8_t* address(int64_t offset) const { return plan_.address(offset, memory_.get(), scratch_); }

  bool has_work(size_t index) const {
    const Step& step = program_.lowered.steps[index];
    return needed_[index] && step.launch && step.extent->elements(sizes_) > 0 &&
           step.extent->rows(sizes_) > step.idle_rows;
  }

  void copy(void* target, const void* source, int64_t bytes) const {
    if (bytes > 0) check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_.get()), "copying");
  }

  void clear_from(int64_t offset) const {
    if (plan_.guarded)
      check(cudaMemsetAsync(memory_.get() + offset, kit::poison_byte, plan_.bytes - offset, stream_.get()),
            "filling memory");
    check(cudaMemsetAsync(counters_.get(), 0, counter_bytes, stream_.get()), "filling memory");
  }

  void send_inputs(const kit::Run& run) const {
    for (size_t index = 0; index < run.inputs.size(); ++index) {
      const int64_t bytes = 4 * program_.graph[program_.graph.inputs()[index]].type.elements(run.sizes);
      if (!transfers_inputs_) {
        copy(address(plan_.inputs[index]), run.inputs[index], bytes);
      } else if (bytes > 0) {
        std::memcpy(transferred_.get() + plan_.inputs[index] - plan_.first_input, run.inputs[index], bytes);
      }
    }
  }

  void list_outputs(const kit::Run& run) {
    outputs_.clear();
    int64_t total = 0;
    for (size_t index = 0; index < run.outputs.size(); ++index) {
      const int64_t bytes = 4 * program_.graph[program_.graph.outputs()[index]].type.elements(run.sizes);
      if (run.outputs[index] == nullptr || bytes <= 0) continue;
      outputs_.push_back({addresses_[program_.lowered.outputs[index]], nullptr, run.outputs[index], bytes});
      total += bytes;
    }
    transfers_outputs_ = total <= most_transferred_bytes && outputs_.size() <= Transfers::most;
    if (total > most_pinned_outputs) return;
    if (!transfers_outputs_ && total > pinned_output_bytes_) {
      pinned_outputs_ = allocate_pinned(total);
      pinned_output_bytes_ = total;
    }
    uint8_t* next = transfers_outputs_ ? transferred_.get() + most_transferred_bytes : pinned_outputs_.get();
    for (Output& output : outputs_) output.pinned = std::exchange(next, next + output.bytes);
  }

  // It throws nothing, which would leave a recording open.
  void launch_steps() {
    const Gpu& gpu = program_.gpu;
    Frame frame = {sizes_,
                   addresses_,
                   {stream_.get(), gpu.multiprocessors, gpu.shared_bytes, false,
                    reinterpret_cast<int*>(counters_.get())}};
    if (transfers_inputs_)
      transfer(
          frame.queue,
          {{{transferred_.get(), address(plan_.first_input), (plan_.bytes - plan_.first_input) / 4}}, 1});
    if (!marks_.empty()) cudaEventRecord(marks_[0].get(), stream_.get());
    for (size_t index = 0; index < needed_.size(); ++index) {
      if (!has_work(index)) continue;
      program_.lowered.steps[index].launch(frame);
      if (!marks_.empty()) cudaEventRecord(marks_[index + 1].get(), stream_.get());
      // The first step waits for the inputs in full, so that later ones may read them at any time.
      frame.queue.overlaps = program_.lowered.overlaps;
    }
    if (!transfers_outputs_) return;
    Transfers back;
    for (const Output& output : outputs_)
      back.each[back.count++] = {output.source, output.pinned, output.bytes / 4};
    transfer(frame.queue, back);
  }

  // Positions and page tables are data, so one recording serves a batch size at any position. Sizes are
  // recorded when they come a second time, since a prompt's may never come again.
  cudaGraphExec_t recording_for(const kit::Run& run) {
    if (!marks_.empty() || !program_.lowered.replays) return nullptr;
    key_.clear();
    for (size_t symbol = 0; symbol < sizes_.size(); ++symbol)
      key_.push_back(matters_[symbol] ? sizes_[symbol] : 0);
    for (const void* output : run.outputs) key_.push_back(output != nullptr ? 1 : 0);
    if (recordings_.size() == most_recordings && !recordings_.contains(key_)) recordings_.clear();
    const auto [entry, is_new] = recordings_.try_emplace(key_);
    if (is_new || entry->second) return entry->second.get();

    needed_ = needed_steps(program_.lowered, run.outputs);
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "recording a run");
    launch_steps();
    const cudaError_t launched = cudaGetLastError();
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_.get(), &captured);
    const std::unique_ptr<CUgraph_st, Destroyer<cudaGraphDestroy>> owner(captured);
    check(launched != cudaSuccess ? launched : ended, "recording a run");
    cudaGraphExec_t recording = nullptr;
    check(cudaGraphInstantiate(&recording, captured), "recording a run");
    entry->second.reset(recording);
    return recording;
  }

  const Compiled& program_;
  Plan plan_;
  std::vector<bool> matters_;
  DeviceMemory memory_, counters_;
  uint8_t* scratch_ = nullptr;
  Stream stream_;
  std::vector<uint8_t*> addresses_;
  PinnedMemory transferred_;
  bool transfers_inputs_ = false;
  PinnedMemory pinned_outputs_;
  int64_t pinned_output_bytes_ = 0;
  // Of the last run.
  std::vector<int64_t> sizes_;
  std::vector<Output> outputs_;
  bool transfers_outputs_ = false;
  std::vector<bool> needed_;
  std::vector<int64_t> key_;
  std::map<std::vector<int64_t>, Recording> recordings_;
  std::vector<Event> marks_;  // before the first step and after each, if profiled
  std::vector<quern_plugin_event> events_;
};

}  // namespace

quern_plugin_memory instance_memory(const Compiled& program, const kit::InstanceConfig& config) {
  const Plan plan(program, config);
  return {0, plan.state_bytes, counter_bytes + (config.borrows ? 0 : plan.scratch_bytes())};
}

std::unique_ptr<kit::Instance> make_instance(const Compiled& program, const kit::InstanceConfig& config) {
  program.gpu.enter();
  return std::make_unique<Instance>(program, config);
}

}  // namespace quern::cuda
