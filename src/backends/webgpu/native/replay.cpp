#include "backends/webgpu/native/replay.h"

#include "backends/webgpu/wgsl.h"
#include "base/parallel.h"
#include "base/resources.h"

namespace quern::webgpu {
namespace {

constexpr std::string_view recording = "recording a run";
constexpr size_t most_timed_steps = 4096;

// Collects commands into submissions, and dispatches into as few passes as copies allow.
class Encoder {
 public:
  Encoder(WGPUDevice device, std::vector<Owned<WGPUCommandBuffer>>& finished)
      : device_(device), finished_(finished) {}

  WGPUCommandEncoder commands() {
    end_pass();
    if (!commands_)
      commands_ = own(wgpuDeviceCreateCommandEncoder(device_, nullptr), wgpuCommandEncoderRelease);
    return commands_.get();
  }

  WGPUComputePassEncoder pass(const WGPUComputePassTimestampWrites* marks = nullptr) {
    const WGPUComputePassDescriptor wish = {.timestampWrites = marks};
    if (!pass_)
      pass_ = own(wgpuCommandEncoderBeginComputePass(commands(), &wish), wgpuComputePassEncoderRelease);
    return pass_.get();
  }

  void end_pass() {
    if (pass_) wgpuComputePassEncoderEnd(pass_.get());
    pass_.reset();
  }

  void cut() {
    finished_.push_back(own(wgpuCommandEncoderFinish(commands(), nullptr), wgpuCommandBufferRelease));
    commands_.reset();
  }

 private:
  WGPUDevice device_;
  std::vector<Owned<WGPUCommandBuffer>>& finished_;
  Owned<WGPUCommandEncoder> commands_;
  Owned<WGPUComputePassEncoder> pass_;
};

}  // namespace

Replay::Replay(Gpu& gpu, Script script, std::span<const shaders::Block* const> blocks)
    : gpu_(gpu),
      script_(std::move(script)),
      blocks_(blocks.begin(), blocks.end()),
      pipelines_(script_.kernels.size()) {
  const auto is_new = [&](const shaders::Kernel& kernel) { return !gpu_.has_pipeline(kernel); };
  parallel_for(std::ranges::any_of(script_.kernels, is_new) ? std::min(default_thread_count(), 4) : 1,
               std::ssize(pipelines_),
               [&](int64_t index, int) { pipelines_[index] = gpu_.pipeline(script_.kernels[index]); });
  if (!script_.jobs.empty()) make_bind_groups();
  const size_t marks = script_.events.size() + 1;
  if (!gpu_.has_clock || marks == 1 || marks > most_timed_steps) return;
  const WGPUQuerySetDescriptor wish = {.type = WGPUQueryType_Timestamp,
                                       .count = static_cast<uint32_t>(marks)};
  clock_ = own(wgpuDeviceCreateQuerySet(gpu_.device.get(), &wish), wgpuQuerySetRelease);
  ticks_ = gpu_.new_buffer(8 * marks, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, recording);
  readable_ticks_ = gpu_.new_buffer(8 * marks, WGPUBufferUsage_MapRead, recording);
}

const Buffer& Replay::buffer(const shaders::Window& window) const {
  return static_cast<const Buffer&>(*blocks_[window.block]);
}

void Replay::make_bind_groups() {
  const std::span jobs(reinterpret_cast<const uint8_t*>(script_.jobs.data()), 4 * script_.jobs.size());
  jobs_ = gpu_.new_buffer(std::ssize(jobs), WGPUBufferUsage_Uniform, recording);
  gpu_.write(jobs_.get(), 0, jobs);
  for (const auto& windows : script_.bind_groups) {
    std::array<WGPUBindGroupEntry, job_binding + 1> entries = {};
    for (uint32_t slot = 0; slot < windows.size(); ++slot) {
      const shaders::Window& window = windows[slot];
      entries[slot] = {nullptr, slot, gpu_.filler.get(), 0, WGPU_WHOLE_SIZE};
      if (window.bytes > 0) {
        entries[slot] = {nullptr, slot, buffer(window).handle.get(), static_cast<uint64_t>(window.offset),
                         static_cast<uint64_t>(window.bytes)};
      }
    }
    entries[job_binding] = {nullptr, job_binding, jobs_.get(), 0, job_bytes};
    const WGPUBindGroupDescriptor wish = {
        .layout = gpu_.group_layout.get(), .entryCount = entries.size(), .entries = entries.data()};
    bind_groups_.push_back(own(wgpuDeviceCreateBindGroup(gpu_.device.get(), &wish), wgpuBindGroupRelease));
  }
  gpu_.check(recording);
}

void Replay::encode() {
  std::vector<Owned<WGPUCommandBuffer>> finished;
  Encoder encoder(gpu_.device.get(), finished);
  uint32_t marks = 0;
  const auto mark_time = [&] {
    if (!clock_) return;
    const WGPUComputePassTimestampWrites mark = {clock_.get(), WGPU_QUERY_SET_INDEX_UNDEFINED, marks++};
    encoder.end_pass();
    encoder.pass(&mark);
    encoder.end_pass();
  };
  mark_time();
  for (const auto& action : script_.actions) {
    if (const auto* launch = std::get_if<Script::Dispatch>(&action)) {
      WGPUComputePassEncoder pass = encoder.pass();
      wgpuComputePassEncoderSetPipeline(pass, pipelines_[launch->kernel]);
      wgpuComputePassEncoderSetBindGroup(pass, 0, bind_groups_[launch->bind_group].get(), 1,
                                         &launch->job_offset);
      wgpuComputePassEncoderDispatchWorkgroups(pass, launch->groups[0], launch->groups[1], 1);
    } else if (const auto* copy = std::get_if<shaders::Copy>(&action)) {
      wgpuCommandEncoderCopyBufferToBuffer(encoder.commands(), buffer(copy->from).handle.get(),
                                           copy->from.offset, buffer(copy->to).handle.get(), copy->to.offset,
                                           copy->to.bytes);
    } else {
      std::holds_alternative<shaders::Submit>(action) ? encoder.cut() : mark_time();
    }
  }
  if (clock_) {
    wgpuCommandEncoderResolveQuerySet(encoder.commands(), clock_.get(), 0, marks, ticks_.get(), 0);
    wgpuCommandEncoderCopyBufferToBuffer(encoder.commands(), ticks_.get(), 0, readable_ticks_.get(), 0,
                                         8 * marks);
  }
  encoder.cut();
  gpu_.check(recording);
  encoded_ = std::move(finished);
}

void Replay::map(WGPUBuffer buffer, int64_t bytes) {
  const WGPUBufferMapCallback on_mapped = [](WGPUMapAsyncStatus status, WGPUStringView, void* self, void*) {
    auto& replay = *static_cast<Replay*>(self);
    if (status != WGPUMapAsyncStatus_Success) replay.has_failed_ = true;
    --replay.awaited_;
  };
  ++awaited_;
  wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes,
                     {nullptr, WGPUCallbackMode_AllowSpontaneous, on_mapped, this});
}

void Replay::start() {
  if (encoded_.empty()) encode();
  const Buffer* results = script_.results.bytes > 0 ? &buffer(script_.results) : nullptr;
  if (results != nullptr && std::exchange(results->mapped_bytes, 0) > 0)
    wgpuBufferUnmap(results->handle.get());
  if (clock_ && runs_ > 0) wgpuBufferUnmap(readable_ticks_.get());
  started_ = std::chrono::steady_clock::now();
  for (const auto& commands : std::exchange(encoded_, {})) {
    WGPUCommandBuffer one = commands.get();
    gpu_.check("a run");
    submission_ = wgpuQueueSubmitForIndex(gpu_.queue.get(), 1, &one);
  }
  const WGPUQueueWorkDoneCallback on_done = [](WGPUQueueWorkDoneStatus, void* self, void*) {
    --static_cast<Replay*>(self)->awaited_;
  };
  ++awaited_;
  wgpuQueueOnSubmittedWorkDone(gpu_.queue.get(), {nullptr, WGPUCallbackMode_AllowSpontaneous, on_done, this});
  if (results != nullptr) map(results->handle.get(), results->mapped_bytes = script_.results.bytes);
  if (clock_) map(readable_ticks_.get(), 8 * (std::ssize(script_.events) + 1));
  // What has run twice will run again, and is encoded while the device works.
  if (++runs_ > 1 && !clock_) encode();
}

// Another thread's work may have come in between, and that thread may be the one to call back.
void Replay::wait_for_run() {
  for (const WGPUSubmissionIndex* index = &submission_; awaited_ > 0; index = nullptr)
    wgpuDevicePoll(gpu_.device.get(), 1, index);
}

bool Replay::is_done(bool wait) {
  if (awaited_ > 0) {
    wait ? wait_for_run() : void(wgpuDevicePoll(gpu_.device.get(), 0, nullptr));
    ended_ = std::chrono::steady_clock::now();
  }
  gpu_.check("a run");
  if (has_failed_)
    fail(Code::device, "WebGPU failed to give a run's results: start again, or use another device");
  return awaited_ == 0;
}

// wgpu-native does not say how long a tick is, so they share the time that the run took.
std::span<const quern_plugin_event> Replay::events() {
  std::vector<quern_plugin_event>& events = script_.events;
  if (!clock_ || runs_ == 0 || has_failed_) return events;
  const auto* ticks = static_cast<const uint64_t*>(
      wgpuBufferGetConstMappedRange(readable_ticks_.get(), 0, 8 * (events.size() + 1)));
  const double tick = std::chrono::duration<double, std::nano>(ended_ - started_).count() /
                      static_cast<double>(std::max<uint64_t>(ticks[events.size()] - ticks[0], 1));
  const auto time = [&](size_t mark) {
    return static_cast<int64_t>(static_cast<double>(ticks[mark] - ticks[0]) * tick);
  };
  for (size_t index = 0; index < events.size(); ++index)
    events[index].begin = time(index), events[index].end = time(index + 1);
  return events;
}

}  // namespace quern::webgpu
