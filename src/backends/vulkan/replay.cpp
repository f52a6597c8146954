#include "backends/vulkan/replay.h"

#include <algorithm>
#include <set>

#include "base/parallel.h"
#include "base/resources.h"

namespace quern::vulkan {
namespace {

constexpr std::string_view recording_a_run = "recording a run";

}  // namespace

void Replay::make_sets(Pipelines& pipelines, Blocks blocks) {
  const Api& api = gpu_.api;
  const auto count = static_cast<uint32_t>(sets_.size());
  if (count == 0) return;
  const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * shaders::binding_count};
  pool_ = {
      gpu_.device, api.vkCreateDescriptorPool, api.vkDestroyDescriptorPool,
      VkDescriptorPoolCreateInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, count, 1, &size},
      recording_a_run};
  for (auto& [windows, set] : sets_) {
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, *pool_,
                                              1, &*pipelines.set_layout};
    check(api.vkAllocateDescriptorSets(gpu_.device, &info, &set), recording_a_run);
    std::array<VkDescriptorBufferInfo, shaders::binding_count> buffers = {};
    std::array<VkWriteDescriptorSet, shaders::binding_count> writes = {};
    for (uint32_t slot = 0; slot < writes.size(); ++slot) {
      // A binding that the kernel does not use must still be valid.
      const shaders::Window& window = windows[windows[slot].bytes > 0 ? slot : shaders::written_slot];
      buffers[slot] = {*buffer_of(blocks[window.block]).handle, static_cast<VkDeviceSize>(window.offset),
                       static_cast<VkDeviceSize>(window.bytes)};
      writes[slot] = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set,           slot, 0, 1,
                      VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,      nullptr, &buffers[slot]};
    }
    api.vkUpdateDescriptorSets(gpu_.device, shaders::binding_count, writes.data(), 0, nullptr);
  }
}

void Replay::dispatch(const shaders::Dispatch& launch, Pipelines& pipelines) {
  const Api& api = gpu_.api;
  VkCommandBuffer commands = recording_.commands();
  if (VkPipeline wanted = pipelines.find(launch.kernel); std::exchange(pipeline_, wanted) != wanted)
    api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, wanted);
  if (VkDescriptorSet wanted = sets_[launch.bindings]; std::exchange(set_, wanted) != wanted)
    api.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, *pipelines.layout, 0, 1, &set_, 0,
                                nullptr);
  api.vkCmdPushConstants(commands, *pipelines.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof launch.pushed,
                         launch.pushed.data());
  api.vkCmdDispatch(commands, launch.groups[0], launch.groups[1], 1);
}

void Replay::mark_time() {
  if (*times_ == VK_NULL_HANDLE) return;
  gpu_.api.vkCmdWriteTimestamp(recording_.commands(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *times_,
                               static_cast<uint32_t>(events_.size()));
  recording_.shader_barrier();
}

void Replay::record(const shaders::Commands& commands, Pipelines& pipelines, Blocks blocks, bool timed) {
  std::set<shaders::Kernel> kernels;
  uint32_t marks = 1;
  for (const auto& command : commands.list) {
    marks += std::holds_alternative<shaders::StepEnd>(command) ? 1 : 0;
    if (const auto* launch = std::get_if<shaders::Dispatch>(&command)) {
      sets_[launch->bindings] = VK_NULL_HANDLE;
      if (!pipelines.has(launch->kernel)) kernels.insert(launch->kernel);
    }
  }
  const std::vector<shaders::Kernel> missing(kernels.begin(), kernels.end());
  parallel_for(std::min(default_thread_count(), 4), std::ssize(missing),
               [&](int64_t index, int) { pipelines.find(missing[index]); });
  make_sets(pipelines, blocks);
  if (timed && gpu_.adapter.timestamp_bits > 0) {
    times_ = {gpu_.device, gpu_.api.vkCreateQueryPool, gpu_.api.vkDestroyQueryPool,
              VkQueryPoolCreateInfo{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                                    VK_QUERY_TYPE_TIMESTAMP, marks},
              recording_a_run};
    gpu_.api.vkCmdResetQueryPool(recording_.commands(), *times_, 0, marks);
  }
  mark_time();
  for (const auto& command : commands.list) {
    if (const auto* launch = std::get_if<shaders::Dispatch>(&command)) {
      dispatch(*launch, pipelines);
    } else if (const auto* copy = std::get_if<shaders::Copy>(&command)) {
      recording_.copy(buffer_of(blocks[copy->from.block]), copy->from.offset,
                      buffer_of(blocks[copy->to.block]), copy->to.offset, copy->to.bytes);
    } else if (const auto* barrier = std::get_if<shaders::Barrier>(&command)) {
      barrier->with_copies ? recording_.barrier() : recording_.shader_barrier();
    } else if (std::holds_alternative<shaders::Submit>(command)) {
      recording_.cut();
      pipeline_ = VK_NULL_HANDLE;
      set_ = VK_NULL_HANDLE;
    } else if (const auto& end = std::get<shaders::StepEnd>(command); timed) {
      events_.push_back({end.step, end.row});
      mark_time();
    }
  }
}

// On a device without a clock, they all take no time.
std::span<const quern_plugin_event> Replay::events() {
  std::vector<uint64_t> ticks(events_.size() + 1);
  if (*times_ == VK_NULL_HANDLE ||
      gpu_.api.vkGetQueryPoolResults(gpu_.device, *times_, 0, static_cast<uint32_t>(ticks.size()),
                                     8 * ticks.size(), ticks.data(), 8, VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
    return events_;
  const auto time = [&](size_t mark) {
    const uint64_t passed = (ticks[mark] - ticks[0]) & UINT64_MAX >> (64 - gpu_.adapter.timestamp_bits);
    return static_cast<int64_t>(static_cast<double>(passed) * gpu_.adapter.properties.limits.timestampPeriod);
  };
  for (size_t index = 0; index < events_.size(); ++index)
    events_[index].begin = time(index), events_[index].end = time(index + 1);
  return events_;
}

}  // namespace quern::vulkan
