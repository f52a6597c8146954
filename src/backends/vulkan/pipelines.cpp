#include "backends/vulkan/pipelines.h"

#include <algorithm>

#include "backends/shaders/code.h"
#include "backends/vulkan/spirv.h"
#include "base/error.h"

namespace quern::vulkan {
namespace {

constexpr std::string_view building = "building a kernel";

Owned<VkDescriptorSetLayout> make_set_layout(const Gpu& gpu) {
  std::array<VkDescriptorSetLayoutBinding, shaders::binding_count> bindings = {};
  for (uint32_t slot = 0; slot < bindings.size(); ++slot)
    bindings[slot] = {slot, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  const VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                                0, shaders::binding_count, bindings.data()};
  return {gpu.device, gpu.api.vkCreateDescriptorSetLayout, gpu.api.vkDestroyDescriptorSetLayout, info,
          building};
}

Owned<VkPipelineLayout> make_layout(const Gpu& gpu, const VkDescriptorSetLayout& set) {
  const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * shaders::most_pushed_words};
  const VkPipelineLayoutCreateInfo info = {
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &set, 1, &pushed};
  return {gpu.device, gpu.api.vkCreatePipelineLayout, gpu.api.vkDestroyPipelineLayout, info, building};
}

}  // namespace

Pipelines::Pipelines(const Gpu& gpu, std::span<const uint8_t> cached)
    : set_layout(make_set_layout(gpu)),
      layout(make_layout(gpu, *set_layout)),
      gpu_(gpu),
      cache_(gpu.device, gpu.api.vkCreatePipelineCache, gpu.api.vkDestroyPipelineCache,
             VkPipelineCacheCreateInfo{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0,
                                       cached.size(), cached.data()},
             building) {}

Owned<VkPipeline> Pipelines::build(const shaders::Kernel& kernel) const {
  const auto code = std::ranges::find(shaders::all_spirv(), kernel.shader, &shaders::Code::name);
  if (code == shaders::all_spirv().end()) fail(Code::internal, "there is no shader {}", kernel.shader);
  const Api& api = gpu_.api;
  std::vector<uint32_t> constants = {kernel.threads};
  constants.insert(constants.end(), kernel.constants.begin(), kernel.constants.end());
  constants.push_back(kernel.ending);
  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, 4};
  entries.back().constantID = shaders::ending_constant;
  const VkSpecializationInfo specialised = {static_cast<uint32_t>(entries.size()), entries.data(),
                                            4 * constants.size(), constants.data()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, kernel.lanes};
  const std::vector<uint32_t> words = finished_spirv(code->words, kernel.threads);
  try {
    const Owned<VkShaderModule> module(gpu_.device, api.vkCreateShaderModule, api.vkDestroyShaderModule,
                                       VkShaderModuleCreateInfo{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                                                nullptr, 0, 4 * words.size(), words.data()},
                                       building);
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = kernel.lanes != 0 && gpu_.adapter.sets_lanes ? &lanes : nullptr,
                  .flags = kernel.lanes != 0
                               ? VkFlags{VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT}
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = *module,
                  .pName = "main",
                  .pSpecializationInfo = &specialised},
        .layout = *layout};
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result = api.vkCreateComputePipelines(gpu_.device, *cache_, 1, &info, nullptr, &pipeline);
    // Some compilers report each of their failures as a lack of host memory.
    check(result == VK_ERROR_OUT_OF_HOST_MEMORY ? VK_ERROR_UNKNOWN : result, building);
    return {gpu_.device, pipeline, api.vkDestroyPipeline};
  } catch (const Error& error) {
    if (error.code() != Code::device) throw;
    fail(Code::unsupported, "the shader {} did not build ({}); QUERN_VULKAN_TIER caps the tier",
         kernel.shader, error.what());
  }
}

VkPipeline Pipelines::find(const shaders::Kernel& kernel) {
  std::unique_lock lock(mutex_);
  if (const auto found = built_.find(kernel); found != built_.end()) return *found->second;
  lock.unlock();
  Owned<VkPipeline> pipeline = build(kernel);
  lock.lock();
  return *built_.try_emplace(kernel, std::move(pipeline)).first->second;
}

bool Pipelines::has(const shaders::Kernel& kernel) {
  const std::lock_guard lock(mutex_);
  return built_.contains(kernel);
}

std::vector<uint8_t> Pipelines::cache_bytes() const {
  size_t size = 0;
  check(gpu_.api.vkGetPipelineCacheData(gpu_.device, *cache_, &size, nullptr), "saving its pipelines");
  std::vector<uint8_t> bytes(size);
  check(gpu_.api.vkGetPipelineCacheData(gpu_.device, *cache_, &size, bytes.data()), "saving its pipelines");
  bytes.resize(size);
  return bytes;
}

}  // namespace quern::vulkan
