// An open device: its memory and its queue. Any thread may use it.
#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "backends/shaders/driver.h"
#include "backends/vulkan/adapter.h"

namespace quern::vulkan {

using shaders::Home;

struct Buffer final : shaders::Block {
  std::shared_ptr<void> counted;  // in the device's use
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> handle;
  uint8_t* mapped = nullptr;  // null unless the host can write it
};

class Gpu {
 public:
  explicit Gpu(Adapter found);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu() { api.vkDestroyDevice(device, nullptr); }

  // The device's memory is mapped too where it is the host's own.
  std::unique_ptr<Buffer> allocate(int64_t bytes, Home home, std::string_view what) const;
  int64_t free_bytes() const;
  // Each is a submission of its own. The fence follows the last.
  void submit(std::span<const VkCommandBuffer> commands, VkFence fence) const;

  const Adapter adapter;
  const Api& api;
  VkDevice device;

 private:
  uint32_t memory_type(uint32_t allowed, Home home) const;

  VkPhysicalDeviceMemoryProperties memory_ = {};
  uint32_t heap_ = 0;  // the device's largest
  mutable std::atomic<int64_t> used_ = 0;
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
};

// Command buffers that are recorded once and run any number of times, one run at a time.
class Recording {
 public:
  explicit Recording(const Gpu& gpu);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // The one being recorded.
  VkCommandBuffer commands();
  // Later commands go into another submission.
  void cut();
  void copy(const Buffer& from, int64_t from_offset, const Buffer& to, int64_t to_offset, int64_t bytes);
  // Later commands, and the host, see what earlier ones have written.
  void barrier();
  // The same between dispatches alone, which costs less.
  void shader_barrier();

  void start();
  bool is_done(bool wait);

 private:
  void barrier(VkPipelineStageFlags stages, VkAccessFlags writes, VkPipelineStageFlags later_stages,
               VkAccessFlags later);

  const Gpu& gpu_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  std::vector<VkCommandBuffer> buffers_;
  bool is_open_ = false;
  bool is_running_ = false;
};

}  // namespace quern::vulkan
