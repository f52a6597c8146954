// The Vulkan loader, an instance and its functions.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "backends/vulkan/matrix_extensions.h"
#include "base/shared_library.h"

namespace quern::vulkan {

// clang-format off
#define QUERN_VULKAN_FUNCTIONS(F) \
  F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer) \
  F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) \
  F(CmdPipelineBarrier) F(CmdPushConstants) F(CmdResetQueryPool) F(CmdWriteTimestamp) \
  F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines) F(CreateDescriptorPool) \
  F(CreateDescriptorSetLayout) F(CreateDevice) F(CreateFence) F(CreatePipelineCache) F(CreatePipelineLayout) \
  F(CreateQueryPool) F(CreateShaderModule) F(DestroyBuffer) F(DestroyCommandPool) F(DestroyDescriptorPool) \
  F(DestroyDescriptorSetLayout) F(DestroyDevice) F(DestroyFence) F(DestroyInstance) F(DestroyPipeline) \
  F(DestroyPipelineCache) F(DestroyPipelineLayout) F(DestroyQueryPool) F(DestroyShaderModule) \
  F(EndCommandBuffer) F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetFenceStatus) F(GetPhysicalDeviceFeatures2) \
  F(GetPhysicalDeviceMemoryProperties2) F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) \
  F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData) F(GetQueryPoolResults) F(MapMemory) \
  F(QueueSubmit) F(QueueWaitIdle) F(ResetFences) F(UpdateDescriptorSets) F(WaitForFences)
// clang-format on

// Turns a failure into an error. `doing` ends its message.
void check(VkResult result, std::string_view doing);

class Api {
 public:
  // Fails with Code::not_found if this machine has no loader or no driver.
  Api();
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  ~Api() { vkDestroyInstance(instance, nullptr); }

  // Null if there is no such function.
  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(find_(instance, name));
  }

  VkInstance instance = VK_NULL_HANDLE;
  uint32_t version = 0;
#define QUERN_DECLARE(name) PFN_vk##name vk##name = nullptr;
  QUERN_VULKAN_FUNCTIONS(QUERN_DECLARE)
#undef QUERN_DECLARE

 private:
  SharedLibrary loader_;
  PFN_vkGetInstanceProcAddr find_ = nullptr;
};

// What list(&count, items) gives. `blank` is how an item starts.
template <class T>
std::vector<T> listed(const std::function<void(uint32_t*, T*)>& list, const T& blank = {}) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<T> items(count, blank);
  list(&count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

// A device's object, destroyed with this. The device must outlive it.
template <class Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy)
      : device_(device), handle_(handle), destroy_(destroy) {}
  template <class Create, class Info>
  Owned(VkDevice device, Create create, Destroy destroy, const Info& info, std::string_view doing)
      : device_(device), destroy_(destroy) {
    check(create(device, &info, nullptr, &handle_), doing);
  }
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_ != nullptr) destroy_(device_, handle_, nullptr);
  }

  const Handle& operator*() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

}  // namespace quern::vulkan
