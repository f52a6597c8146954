// A run's commands in command buffers, with the descriptors and timers that they use.
#pragma once

#include "backends/shaders/commands.h"
#include "backends/vulkan/pipelines.h"

namespace quern::vulkan {

using Blocks = std::span<const shaders::Block* const>;

inline const Buffer& buffer_of(const shaders::Block* block) { return static_cast<const Buffer&>(*block); }

class Replay final : public shaders::Replay {
 public:
  explicit Replay(const Gpu& gpu) : recording_(gpu), gpu_(gpu) {}

  void record(const shaders::Commands& commands, Pipelines& pipelines, Blocks blocks, bool timed);
  void start() override { recording_.start(); }
  bool is_done(bool wait) override { return recording_.is_done(wait); }
  std::span<const quern_plugin_event> events() override;

 private:
  using Bindings = std::array<shaders::Window, shaders::binding_count>;

  void make_sets(Pipelines& pipelines, Blocks blocks);
  void dispatch(const shaders::Dispatch& launch, Pipelines& pipelines);
  void mark_time();

  Owned<VkDescriptorPool> pool_;
  Owned<VkQueryPool> times_;
  Recording recording_;  // it goes first, since it waits for the device
  const Gpu& gpu_;
  std::map<Bindings, VkDescriptorSet> sets_;
  VkPipeline pipeline_ = VK_NULL_HANDLE;  // these two are bound
  VkDescriptorSet set_ = VK_NULL_HANDLE;
  std::vector<quern_plugin_event> events_;
};

}  // namespace quern::vulkan
