// A device's pipelines, each made when it is first needed. All have one layout. Any thread may use this.
#pragma once

#include <map>

#include "backends/shaders/launch.h"
#include "backends/vulkan/gpu.h"

namespace quern::vulkan {

class Pipelines {
 public:
  // `cached` is what cache_bytes() once gave.
  Pipelines(const Gpu& gpu, std::span<const uint8_t> cached);

  // Fails with Code::unsupported if the driver cannot build it.
  VkPipeline find(const shaders::Kernel& kernel);
  bool has(const shaders::Kernel& kernel);
  std::vector<uint8_t> cache_bytes() const;

  const Owned<VkDescriptorSetLayout> set_layout;
  const Owned<VkPipelineLayout> layout;

 private:
  Owned<VkPipeline> build(const shaders::Kernel& kernel) const;

  const Gpu& gpu_;
  Owned<VkPipelineCache> cache_;
  std::mutex mutex_;
  std::map<shaders::Kernel, Owned<VkPipeline>> built_;
};

}  // namespace quern::vulkan
