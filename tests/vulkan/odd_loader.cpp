// A Vulkan loader that passes everything on to the real one and its validation layer, but for what
// these variables ask:
//
//   ODD_LOADER      the real loader's path
//   ODD_LOG         a folder, which gets each shader, and a line in "calls" for each call of interest
//   ODD_VERSION     the version of Vulkan that devices claim
//   ODD_TYPE        their VkPhysicalDeviceType
//   ODD_RANGE       the most bytes in a binding
//   ODD_GROUPS      the most workgroups along an axis
//   ODD_WRONG       shaders with this SPIR-V capability subtract where they should add
//   ODD_UNBUILT     shaders with this capability are refused
//   ODD_LOST        the device is lost after this many submissions
//   ODD_ALLOCATION  larger allocations fail
#include <dlfcn.h>
#include <fmt/core.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr uint32_t op_capability = 17, op_add = 129, op_subtract = 131;

std::optional<uint32_t> setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::optional<uint32_t>(std::stoul(text)) : std::nullopt;
}

void append(const std::string& file, std::string_view bytes) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const char* folder = std::getenv("ODD_LOG"))
    std::ofstream(folder + ("/" + file), std::ios::app) << bytes;
}

void note(std::string_view what, uint64_t number = 1) {
  append("calls", fmt::format("{} {}\n", what, number));
}

// The real function behind each of ours.
template <auto Ours>
std::atomic<decltype(Ours)> real = nullptr;

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* heap,
                         VkInstance* made) {
  note("instance_flags", info->flags);
  // A layer that is named only in the environment is left out silently if it does not load.
  const char* layer = "VK_LAYER_KHRONOS_validation";
  VkInstanceCreateInfo validated = *info;
  validated.enabledLayerCount = 1;
  validated.ppEnabledLayerNames = &layer;
  return real<create_instance>.load()(&validated, heap, made);
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* found) {
  real<get_properties>.load()(device, found);
  found->apiVersion = setting("ODD_VERSION").value_or(found->apiVersion);
  found->deviceType = static_cast<VkPhysicalDeviceType>(setting("ODD_TYPE").value_or(found->deviceType));
  found->limits.maxStorageBufferRange = setting("ODD_RANGE").value_or(found->limits.maxStorageBufferRange);
  for (uint32_t& groups : found->limits.maxComputeWorkGroupCount)
    groups = setting("ODD_GROUPS").value_or(groups);
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* heap, VkShaderModule* made) {
  static std::atomic<int> count = 0;
  append(fmt::format("{}.spv", count++), {reinterpret_cast<const char*>(info->pCode), info->codeSize});
  std::vector<uint32_t> words(info->pCode, info->pCode + info->codeSize / 4);
  bool is_wrong = false;
  for (size_t at = 5; at < words.size(); at += words[at] >> 16) {
    const uint32_t opcode = words[at] & 0xFFFF;
    if (opcode == op_capability && words[at + 1] == setting("ODD_UNBUILT")) return VK_ERROR_UNKNOWN;
    if (opcode == op_capability && words[at + 1] == setting("ODD_WRONG")) is_wrong = true;
    if (opcode == op_add && is_wrong) words[at] += op_subtract - op_add;
  }
  VkShaderModuleCreateInfo changed = *info;
  changed.pCode = words.data();
  return real<create_module>.load()(device, &changed, heap, made);
}

VkResult create_cache(VkDevice device, const VkPipelineCacheCreateInfo* info,
                      const VkAllocationCallbacks* heap, VkPipelineCache* made) {
  note("cached_bytes", info->initialDataSize);
  return real<create_cache>.load()(device, info, heap, made);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* heap,
                  VkDeviceMemory* made) {
  if (info->allocationSize > setting("ODD_ALLOCATION").value_or(UINT32_MAX))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return real<allocate>.load()(device, info, heap, made);
}

void update_sets(VkDevice device, uint32_t count, const VkWriteDescriptorSet* writes, uint32_t copy_count,
                 const VkCopyDescriptorSet* copies) {
  for (const VkWriteDescriptorSet& write : std::span(writes, count))
    note("bound_bytes", write.pBufferInfo->range);
  real<update_sets>.load()(device, count, writes, copy_count, copies);
}

// Software drivers work in order, which would hide a missing barrier. So what lies between two barriers is
// held back, and recorded in reverse. A command buffer is recorded by one thread.
struct Unordered {
  std::function<void()> bind_pipeline, bind_set, push;
  std::vector<std::function<void()>> work;

  void record() {
    for (; !work.empty(); work.pop_back()) work.back()();
  }
};

Unordered& held_for(VkCommandBuffer commands) {
  static std::mutex mutex;
  static std::map<VkCommandBuffer, Unordered> all;
  const std::lock_guard lock(mutex);
  return all[commands];
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  held_for(commands).bind_pipeline = [=] { real<bind_pipeline>.load()(commands, point, pipeline); };
}

void bind_set(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipelineLayout layout, uint32_t first,
              uint32_t /*count*/, const VkDescriptorSet* sets, uint32_t offset_count,
              const uint32_t* offsets) {
  held_for(commands).bind_set = [=, set = *sets, kept = std::vector(offsets, offsets + offset_count)] {
    real<bind_set>.load()(commands, point, layout, first, 1, &set, offset_count, kept.data());
  };
}

void push(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
          uint32_t size, const void* values) {
  held_for(commands).push = [=, bytes = std::string(static_cast<const char*>(values), size)] {
    real<push>.load()(commands, layout, stages, offset, size, bytes.data());
  };
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  note("groups", std::max({x, y, z}));
  Unordered& held = held_for(commands);
  held.work.emplace_back([=, state = std::array{held.bind_pipeline, held.bind_set, held.push}] {
    for (const auto& set : state) {
      if (set) set();
    }
    real<dispatch>.load()(commands, x, y, z);
  });
}

void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* regions) {
  note("copied_bytes", regions->size);
  held_for(commands).work.emplace_back([=, kept = std::vector(regions, regions + count)] {
    real<copy>.load()(commands, from, to, count, kept.data());
  });
}

void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after,
             VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier* memory, uint32_t buffer_count,
             const VkBufferMemoryBarrier* buffers, uint32_t image_count, const VkImageMemoryBarrier* images) {
  held_for(commands).record();
  real<barrier>.load()(commands, before, after, flags, count, memory, buffer_count, buffers, image_count,
                       images);
}

VkResult end(VkCommandBuffer commands) {
  held_for(commands).record();
  return real<end>.load()(commands);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  static std::atomic<uint32_t> done = 0;
  if (done++ >= setting("ODD_LOST").value_or(UINT32_MAX)) return VK_ERROR_DEVICE_LOST;
  note(fence != VK_NULL_HANDLE ? "last_submission" : "early_submission");
  return real<submit>.load()(queue, count, submissions, fence);
}

template <auto Ours>
void replace(std::string_view name, std::string_view wanted, PFN_vkVoidFunction& function) {
  if (name != wanted || function == nullptr) return;
  real<Ours> = reinterpret_cast<decltype(Ours)>(function);
  function = reinterpret_cast<PFN_vkVoidFunction>(Ours);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name);

PFN_vkVoidFunction replaced(const char* name, PFN_vkVoidFunction function) {
  replace<find_for_device>(name, "vkGetDeviceProcAddr", function);
  replace<create_instance>(name, "vkCreateInstance", function);
  replace<get_properties>(name, "vkGetPhysicalDeviceProperties", function);
  replace<create_module>(name, "vkCreateShaderModule", function);
  replace<create_cache>(name, "vkCreatePipelineCache", function);
  replace<allocate>(name, "vkAllocateMemory", function);
  replace<update_sets>(name, "vkUpdateDescriptorSets", function);
  replace<bind_pipeline>(name, "vkCmdBindPipeline", function);
  replace<bind_set>(name, "vkCmdBindDescriptorSets", function);
  replace<push>(name, "vkCmdPushConstants", function);
  replace<barrier>(name, "vkCmdPipelineBarrier", function);
  replace<end>(name, "vkEndCommandBuffer", function);
  replace<dispatch>(name, "vkCmdDispatch", function);
  replace<copy>(name, "vkCmdCopyBuffer", function);
  replace<submit>(name, "vkQueueSubmit", function);
  return function;
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  return replaced(name, real<find_for_device>.load()(device, name));
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                        const char* name) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(std::getenv("ODD_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr"));
  return replaced(name, find(instance, name));
}
