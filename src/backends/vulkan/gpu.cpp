#include "backends/vulkan/gpu.h"

#include <chrono>

#include "base/error.h"

namespace quern::vulkan {
namespace {

constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags mappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

}  // namespace

Gpu::Gpu(Adapter found) : adapter(std::move(found)), api(*adapter.api), device(adapter.open()) {
  api.vkGetDeviceQueue(device, adapter.queue_family, 0, &queue_);
  VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  api.vkGetPhysicalDeviceMemoryProperties2(adapter.physical, &all);
  memory_ = all.memoryProperties;
  const auto size = [&](uint32_t heap) {
    return (memory_.memoryHeaps[heap].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0
               ? memory_.memoryHeaps[heap].size
               : 0;
  };
  for (uint32_t heap = 1; heap < memory_.memoryHeapCount; ++heap)
    heap_ = size(heap) > size(heap_) ? heap : heap_;
}

// Of the types that have the same flags, Vulkan lists the quickest first.
uint32_t Gpu::memory_type(uint32_t allowed, Home home) const {
  const VkMemoryPropertyFlags shared = adapter.is_discrete() ? local : local | mappable;
  const std::array wishes =
      home != Home::device ? std::array{mappable | cached, mappable} : std::array{shared, local};
  for (const bool any_heap : {home != Home::device, true}) {
    for (const VkMemoryPropertyFlags wish : wishes) {
      for (uint32_t index = 0; index < memory_.memoryTypeCount; ++index) {
        const VkMemoryType& type = memory_.memoryTypes[index];
        if ((allowed >> index & 1) != 0 && (type.propertyFlags & wish) == wish &&
            (any_heap || type.heapIndex == heap_))
          return index;
      }
    }
  }
  fail(Code::device, "the Vulkan driver offers no memory for buffers: use another device");
}

std::unique_ptr<Buffer> Gpu::allocate(int64_t bytes, Home home, std::string_view what) const {
  const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                   .size = static_cast<VkDeviceSize>(bytes),
                                   .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                            VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                            VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  auto made = std::make_unique<Buffer>();
  Buffer& buffer = *made;
  buffer.handle = {device, api.vkCreateBuffer, api.vkDestroyBuffer, info, what};
  buffer.bytes = bytes;
  VkMemoryRequirements needs = {};
  api.vkGetBufferMemoryRequirements(device, *buffer.handle, &needs);
  const uint32_t index = memory_type(needs.memoryTypeBits, home);
  buffer.memory = {device, api.vkAllocateMemory, api.vkFreeMemory,
                   VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, index},
                   what};
  check(api.vkBindBufferMemory(device, *buffer.handle, *buffer.memory, 0), what);
  const VkMemoryType& type = memory_.memoryTypes[index];
  if (type.heapIndex == heap_) {
    used_ += bytes;
    buffer.counted = {nullptr, [this, bytes](void*) { used_ -= bytes; }};
  }
  if ((type.propertyFlags & mappable) == mappable && (home != Home::device || !adapter.is_discrete())) {
    void* address = nullptr;
    check(api.vkMapMemory(device, *buffer.memory, 0, VK_WHOLE_SIZE, 0, &address), what);
    buffer.mapped = static_cast<uint8_t*>(address);
    buffer.is_writable = true;
    buffer.is_readable = (type.propertyFlags & cached) != 0;
  }
  return made;
}

int64_t Gpu::free_bytes() const {
  if (!adapter.has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME))
    return std::max<int64_t>(static_cast<int64_t>(memory_.memoryHeaps[heap_].size) - used_, 0);
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
  api.vkGetPhysicalDeviceMemoryProperties2(adapter.physical, &all);
  return static_cast<int64_t>(budget.heapBudget[heap_] -
                              std::min(budget.heapUsage[heap_], budget.heapBudget[heap_]));
}

void Gpu::submit(std::span<const VkCommandBuffer> commands, VkFence fence) const {
  const std::lock_guard lock(queue_mutex_);
  for (const VkCommandBuffer& buffer : commands) {
    const VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &buffer};
    const VkResult result =
        api.vkQueueSubmit(queue_, 1, &info, &buffer == &commands.back() ? fence : VK_NULL_HANDLE);
    if (result != VK_SUCCESS) api.vkQueueWaitIdle(queue_);  // so that the earlier ones' memory can be freed
    check(result, "a run");
  }
}

Recording::Recording(const Gpu& gpu)
    : gpu_(gpu),
      pool_(gpu.device, gpu.api.vkCreateCommandPool, gpu.api.vkDestroyCommandPool,
            VkCommandPoolCreateInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                    gpu.adapter.queue_family},
            "recording a run"),
      fence_(gpu.device, gpu.api.vkCreateFence, gpu.api.vkDestroyFence,
             VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "recording a run") {}

Recording::~Recording() {
  if (is_running_) gpu_.api.vkWaitForFences(gpu_.device, 1, &*fence_, VK_TRUE, UINT64_MAX);
}

VkCommandBuffer Recording::commands() {
  if (is_open_) return buffers_.back();
  const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, *pool_,
                                            VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(gpu_.api.vkAllocateCommandBuffers(gpu_.device, &info, &buffers_.emplace_back()), "recording a run");
  check(gpu_.api.vkBeginCommandBuffer(buffers_.back(), &begin), "recording a run");
  is_open_ = true;
  return buffers_.back();
}

void Recording::cut() {
  if (std::exchange(is_open_, false)) check(gpu_.api.vkEndCommandBuffer(buffers_.back()), "recording a run");
}

void Recording::copy(const Buffer& from, int64_t from_offset, const Buffer& to, int64_t to_offset,
                     int64_t bytes) {
  const VkBufferCopy region = {static_cast<VkDeviceSize>(from_offset), static_cast<VkDeviceSize>(to_offset),
                               static_cast<VkDeviceSize>(bytes)};
  if (bytes > 0) gpu_.api.vkCmdCopyBuffer(commands(), *from.handle, *to.handle, 1, &region);
}

void Recording::barrier(VkPipelineStageFlags stages, VkAccessFlags writes, VkPipelineStageFlags later_stages,
                        VkAccessFlags later) {
  const VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, writes, later};
  gpu_.api.vkCmdPipelineBarrier(commands(), stages, later_stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Recording::barrier() {
  constexpr VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  barrier(stages, writes, stages | VK_PIPELINE_STAGE_HOST_BIT,
          writes | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT);
}

void Recording::shader_barrier() {
  barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
}

void Recording::start() {
  cut();
  check(gpu_.api.vkResetFences(gpu_.device, 1, &*fence_), "a run");
  gpu_.submit(buffers_, *fence_);
  is_running_ = true;
}

bool Recording::is_done(bool wait) {
  if (!is_running_) return true;
  // Waking from a sleep takes a good part of a small model's step. A device that shares its power with the
  // processor is better off without the spinning.
  const auto until = std::chrono::steady_clock::now() +
                     std::chrono::milliseconds(wait && gpu_.adapter.is_discrete() ? 10 : 0);
  VkResult result = VK_NOT_READY;
  while ((result = gpu_.api.vkGetFenceStatus(gpu_.device, *fence_)) == VK_NOT_READY &&
         std::chrono::steady_clock::now() < until)
    continue;
  if (result == VK_NOT_READY && !wait) return false;
  if (result == VK_NOT_READY)
    result = gpu_.api.vkWaitForFences(gpu_.device, 1, &*fence_, VK_TRUE, UINT64_MAX);
  is_running_ = false;
  check(result, "a run");
  return true;
}

}  // namespace quern::vulkan
