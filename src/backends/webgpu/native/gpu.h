// An open device of wgpu-native. Any thread may use it.
#pragma once

#include <wgpu.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "backends/shaders/driver.h"
#include "base/error.h"

namespace quern::webgpu {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle>
Owned<Handle> own(Handle handle, void (*release)(Handle)) {
  return handle == nullptr ? nullptr : Owned<Handle>(handle, release);
}

inline std::string text_of(WGPUStringView text) {
  if (text.data == nullptr) return "";
  return text.length == WGPU_STRLEN ? text.data : std::string(text.data, text.length);
}

struct Buffer final : shaders::Block {
  Owned<WGPUBuffer> handle;
  // Of an outbound one, from the end of a run until the start of the next.
  mutable int64_t mapped_bytes = 0;
};

class Gpu {
 public:
  Gpu(WGPUAdapter adapter, const shaders::Abilities& abilities);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  // Fails if any of this thread's calls has since the last check, or if the device is lost. wgpu-native ends
  // the process if it is then given more work, so this comes before each submission.
  void check(std::string_view what, Code code = Code::device);
  Owned<WGPUBuffer> new_buffer(int64_t bytes, WGPUBufferUsage usage, std::string_view what);
  void write(WGPUBuffer buffer, int64_t offset, std::span<const uint8_t> bytes);
  WGPUComputePipeline pipeline(const shaders::Kernel& kernel);
  bool has_pipeline(const shaders::Kernel& kernel);

 private:
  struct Fault {
    WGPUErrorType type;
    std::string message;
  };

  // These outlive the device, whose callbacks write them.
  std::mutex mutex_;
  std::map<std::thread::id, Fault> faults_;
  std::string loss_;

 public:
  bool has_clock = false;
  Owned<WGPUDevice> device;
  Owned<WGPUQueue> queue;
  Owned<WGPUBindGroupLayout> group_layout;
  Owned<WGPUBuffer> filler;  // for bindings that a kernel does not use

 private:
  void open(WGPUAdapter adapter, const shaders::Abilities& abilities);

  Owned<WGPUPipelineLayout> layout_;
  std::map<shaders::Kernel, Owned<WGPUComputePipeline>> pipelines_;
  std::atomic<int64_t> unsent_bytes_ = 0;
};

}  // namespace quern::webgpu
