#include "backends/webgpu/native/gpu.h"

#include <cstring>

#include "backends/webgpu/wgsl.h"
#include "base/numbers.h"

namespace quern::webgpu {
namespace {

// WebGPU's defaults, but for the two sizes.
WGPULimits limits_for(const shaders::Abilities& abilities) {
  WGPULimits limits;
  std::memset(&limits, 0xFF, sizeof limits);
  limits.nextInChain = nullptr;
  limits.maxStorageBufferBindingSize = abilities.binding_bytes;
  limits.maxBufferSize = abilities.block_bytes;
  limits.maxUniformBufferBindingSize = 64 << 10;
  limits.minUniformBufferOffsetAlignment = limits.minStorageBufferOffsetAlignment = shaders::alignment;
  limits.maxStorageBuffersPerShaderStage = 8;
  limits.maxComputeWorkgroupStorageSize = 16 << 10;
  limits.maxComputeInvocationsPerWorkgroup = limits.maxComputeWorkgroupSizeX = 256;
  limits.maxComputeWorkgroupsPerDimension = 65535;
  return limits;
}

}  // namespace

void Gpu::open(WGPUAdapter adapter, const shaders::Abilities& abilities) {
  std::vector<WGPUFeatureName> features;
  has_clock = wgpuAdapterHasFeature(adapter, WGPUFeatureName_TimestampQuery) != 0;
  if (has_clock) features.push_back(WGPUFeatureName_TimestampQuery);
  if (abilities.has(shaders::Need::f16)) features.push_back(WGPUFeatureName_ShaderF16);
  if (abilities.has(shaders::Need::subgroups))
    features.push_back(static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup));
  const WGPUDeviceLostCallback on_loss = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message,
                                            void* self, void*) {
    auto& gpu = *static_cast<Gpu*>(self);
    const std::lock_guard lock(gpu.mutex_);
    gpu.loss_ = "the device was lost: " + text_of(message);
  };
  // It comes on the thread that caused it, unlike an error scope's, which all threads would share.
  const WGPUUncapturedErrorCallback on_error = [](const WGPUDevice*, WGPUErrorType type,
                                                  WGPUStringView message, void* self, void*) {
    auto& gpu = *static_cast<Gpu*>(self);
    const std::lock_guard lock(gpu.mutex_);
    gpu.faults_.try_emplace(std::this_thread::get_id(), Fault{type, text_of(message)});
  };
  const WGPULimits limits = limits_for(abilities);
  const WGPUDeviceDescriptor wish = {
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits,
      .deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_loss, this},
      .uncapturedErrorCallbackInfo = {nullptr, on_error, this}};
  std::string problem;
  const WGPURequestDeviceCallback on_answer = [](WGPURequestDeviceStatus, WGPUDevice opened,
                                                 WGPUStringView message, void* self, void* reason) {
    static_cast<Gpu*>(self)->device = own(opened, wgpuDeviceRelease);
    *static_cast<std::string*>(reason) = text_of(message);
  };
  wgpuAdapterRequestDevice(adapter, &wish,
                           {nullptr, WGPUCallbackMode_AllowSpontaneous, on_answer, this, &problem});
  if (!device) fail(Code::device, "cannot open the WebGPU device ({}): use another", problem);
}

Gpu::Gpu(WGPUAdapter adapter, const shaders::Abilities& abilities) {
  open(adapter, abilities);
  queue = own(wgpuDeviceGetQueue(device.get()), wgpuQueueRelease);
  std::array<WGPUBindGroupLayoutEntry, job_binding + 1> entries = {};
  for (uint32_t binding = 0; binding < entries.size(); ++binding)
    entries[binding] = {
        nullptr, binding, WGPUShaderStage_Compute, {.type = WGPUBufferBindingType_ReadOnlyStorage}};
  entries[shaders::written_slot].buffer.type = WGPUBufferBindingType_Storage;
  entries[job_binding].buffer = {.type = WGPUBufferBindingType_Uniform, .hasDynamicOffset = 1};
  const WGPUBindGroupLayoutDescriptor group = {.entryCount = entries.size(), .entries = entries.data()};
  WGPUBindGroupLayout made = wgpuDeviceCreateBindGroupLayout(device.get(), &group);
  group_layout = own(made, wgpuBindGroupLayoutRelease);
  const WGPUPipelineLayoutDescriptor layout = {.bindGroupLayoutCount = 1, .bindGroupLayouts = &made};
  layout_ = own(wgpuDeviceCreatePipelineLayout(device.get(), &layout), wgpuPipelineLayoutRelease);
  filler = new_buffer(16, WGPUBufferUsage_Storage, "opening the device");
}

void Gpu::check(std::string_view what, Code code) {
  const std::lock_guard lock(mutex_);
  const auto fault = faults_.extract(std::this_thread::get_id());
  if (!loss_.empty())
    fail(Code::device, "WebGPU failed in {}: {}; start again, or use another device", what, loss_);
  if (!fault) return;
  if (fault.mapped().type == WGPUErrorType_OutOfMemory)
    fail(Code::out_of_memory, "out of GPU memory for {}", what);
  fail(code, "WebGPU failed in {}: {}", what, fault.mapped().message);
}

Owned<WGPUBuffer> Gpu::new_buffer(int64_t bytes, WGPUBufferUsage usage, std::string_view what) {
  const WGPUBufferDescriptor wish = {.usage = usage | WGPUBufferUsage_CopyDst,
                                     .size = static_cast<uint64_t>(bytes)};
  Owned<WGPUBuffer> buffer = own(wgpuDeviceCreateBuffer(device.get(), &wish), wgpuBufferRelease);
  check(what, Code::out_of_memory);
  return buffer;
}

void Gpu::write(WGPUBuffer buffer, int64_t offset, std::span<const uint8_t> bytes) {
  wgpuQueueWriteBuffer(queue.get(), buffer, offset, bytes.data(), bytes.size());
  check("writing to the device");
  // It holds a copy of each write until that has been sent.
  unsent_bytes_ += std::ssize(bytes);
  if (unsent_bytes_ < 64 << 20) return;
  unsent_bytes_ = 0;
  const WGPUSubmissionIndex sent = wgpuQueueSubmitForIndex(queue.get(), 0, nullptr);
  wgpuDevicePoll(device.get(), 1, &sent);
}

bool Gpu::has_pipeline(const shaders::Kernel& kernel) {
  const std::lock_guard lock(mutex_);
  return pipelines_.contains(kernel);
}

WGPUComputePipeline Gpu::pipeline(const shaders::Kernel& kernel) {
  if (const std::lock_guard lock(mutex_); pipelines_.contains(kernel)) return pipelines_[kernel].get();
  const std::string building = "building the shader " + kernel.shader;
  std::string source = source_of(kernel);
  // It has subgroups, but not yet their directive.
  if (constexpr std::string_view directive = "enable subgroups;"; source.starts_with(directive))
    source.erase(0, directive.size());
  const WGPUShaderSourceWGSL code = {{nullptr, WGPUSType_ShaderSourceWGSL}, {source.data(), source.size()}};
  const WGPUShaderModuleDescriptor text = {.nextInChain = &code.chain};
  const auto module = own(wgpuDeviceCreateShaderModule(device.get(), &text), wgpuShaderModuleRelease);
  check(building, Code::unsupported);
  const WGPUComputePipelineDescriptor wish = {
      .layout = layout_.get(), .compute = {.module = module.get(), .entryPoint = {"main", WGPU_STRLEN}}};
  auto built = own(wgpuDeviceCreateComputePipeline(device.get(), &wish), wgpuComputePipelineRelease);
  check(building, Code::unsupported);
  const std::lock_guard lock(mutex_);
  return pipelines_.try_emplace(kernel, built).first->second.get();
}

}  // namespace quern::webgpu
