// The one query of what a physical device can do, and the features that using it all takes.
#pragma once

#include <memory>
#include <string>

#include "backends/shaders/abilities.h"
#include "backends/vulkan/api.h"

namespace quern::vulkan {

// The features of interest: as the device offers them, or as they are switched on.
struct Features {
  VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features f16 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures model = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  MatrixFeatures matrices = {};
  TensorFeatures tensors = {};
};

class Adapter {
 public:
  Adapter(std::shared_ptr<const Api> functions, VkPhysicalDevice device, shaders::Tier highest);

  // Why quern cannot use it at all; empty if it can.
  std::string obstacle() const;
  bool is_discrete() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU; }
  // Whether to expect it to beat the processor beside it.
  bool is_strong() const;
  bool has(std::string_view extension) const { return has_extension(extensions_, extension); }
  // With what `abilities` needs switched on, and nothing more.
  VkDevice open() const;

  std::shared_ptr<const Api> api;
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties = {};
  shaders::Abilities abilities;
  uint32_t queue_family = UINT32_MAX;
  uint32_t timestamp_bits = 0;
  bool sets_lanes = false;  // a pipeline can ask for a subgroup size

 private:
  void find_queue();
  void find_abilities();
  std::string find_matrices(const Features& offered, uint32_t usual_lanes,
                            const VkPhysicalDeviceSubgroupSizeControlProperties& sizes);
  std::string find_tensors(const Features& offered, const TensorLimits& limits) const;
  bool has_in(uint32_t version, std::string_view extension) const {
    return version_ >= version || has(extension);
  }

  uint32_t version_ = 0;
  std::vector<VkExtensionProperties> extensions_;
  bool has_f16_ = false;  // whatever the tier
};

}  // namespace quern::vulkan
