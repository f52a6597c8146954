// A run's commands in command buffers, with the descriptors and timers that they use.
#pragma once

#include "backends/shaders/commands.h"
#include "backends/vulkan/pipelines.h"

namespace quern::vulkan {

class Replay {
 public:
  explicit Replay(const Gpu& gpu) : recording(gpu), gpu_(gpu) {}

  // `blocks` ends with the spare. If `timed`, steps run one at a time.
  void record(const shaders::Commands& commands, Pipelines& pipelines, std::span<const Buffer* const> blocks,
              bool timed);
  // Of the last run, if it was timed.
  std::span<const quern_plugin_event> events();

 private:
  using Bindings = std::array<shaders::Window, shaders::binding_count>;

  void make_sets(Pipelines& pipelines, std::span<const Buffer* const> blocks);
  void dispatch(const shaders::Dispatch& launch, Pipelines& pipelines);
  void mark_time();

  Owned<VkDescriptorPool> pool_;
  Owned<VkQueryPool> times_;

 public:
  Recording recording;  // it goes first, since it waits for the device

 private:
  const Gpu& gpu_;
  std::map<Bindings, VkDescriptorSet> sets_;
  VkPipeline pipeline_ = VK_NULL_HANDLE;  // these two are bound
  VkDescriptorSet set_ = VK_NULL_HANDLE;
  std::vector<quern_plugin_event> events_;
};

}  // namespace quern::vulkan
