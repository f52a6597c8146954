// wgpu-native's adapters.
#include <cstring>

#include "backends/webgpu/adapter.h"
#include "backends/webgpu/native/replay.h"

namespace quern::webgpu {
namespace {

class Driver final : public shaders::Driver {
 public:
  Driver(Owned<WGPUInstance> instance, WGPUAdapter adapter, const shaders::Abilities& abilities)
      : instance_(std::move(instance)), gpu_(adapter, abilities) {}

  std::unique_ptr<shaders::Block> allocate(int64_t bytes, shaders::Home home,
                                           std::string_view what) override {
    const bool is_outbound = home == shaders::Home::outbound;
    auto buffer = std::make_unique<Buffer>();
    buffer->handle = gpu_.new_buffer(
        bytes, is_outbound ? WGPUBufferUsage_MapRead : WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc,
        what);
    buffer->bytes = bytes;
    (is_outbound ? buffer->is_readable : buffer->is_writable) = true;
    return buffer;
  }

  void write(const shaders::Block& block, int64_t offset, int64_t bytes,
             const std::function<void(uint8_t*)>& fill) override {
    std::vector<uint8_t> made(bytes);
    fill(made.data());
    gpu_.write(static_cast<const Buffer&>(block).handle.get(), offset, made);
  }

  void read(const shaders::Block& block, int64_t offset, std::span<uint8_t> target) override {
    const auto& buffer = static_cast<const Buffer&>(block);
    const auto* bytes = static_cast<const uint8_t*>(
        wgpuBufferGetConstMappedRange(buffer.handle.get(), 0, buffer.mapped_bytes));
    std::memcpy(target.data(), bytes + offset, target.size());
  }

  std::unique_ptr<shaders::Replay> record(const shaders::Commands& commands,
                                          std::span<const shaders::Block* const> blocks,
                                          bool timed) override {
    return std::make_unique<Replay>(gpu_, Script(commands, blocks, timed), blocks);
  }

 private:
  Owned<WGPUInstance> instance_;
  Gpu gpu_;
};

Offer offer_of(WGPUAdapter adapter) {
  WGPUAdapterInfo info = {.adapterType = WGPUAdapterType_Unknown};
  WGPULimits limits = {};
  wgpuAdapterGetInfo(adapter, &info);
  wgpuAdapterGetLimits(adapter, &limits);
  Offer offer = {.description = text_of(info.device),
                 .f16 = wgpuAdapterHasFeature(adapter, WGPUFeatureName_ShaderF16) != 0,
                 .subgroups = wgpuAdapterHasFeature(
                                  adapter, static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup)) != 0,
                 .dot = true,
                 .binding_bytes = static_cast<int64_t>(limits.maxStorageBufferBindingSize),
                 .buffer_bytes = static_cast<int64_t>(std::min<uint64_t>(limits.maxBufferSize, INT64_MAX)),
                 .builders = 8};
  // The smallest GPUs have no F16 arithmetic.
  offer.size = info.adapterType == WGPUAdapterType_CPU           ? Offer::Size::software
               : info.adapterType == WGPUAdapterType_DiscreteGPU ? Offer::Size::large
               : offer.f16                                       ? Offer::Size::middling
                                                                 : Offer::Size::small;
  offer.is_preferred = offer.size >= Offer::Size::middling;
  wgpuAdapterInfoFreeMembers(info);
  return offer;
}

}  // namespace

std::vector<Adapter> find_adapters() {
  WGPUInstanceExtras extras = {.chain = {nullptr, static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                               .backends = WGPUInstanceBackend_Primary,
                               .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor wish = {.nextInChain = &extras.chain};
  const auto instance = own(wgpuCreateInstance(&wish), wgpuInstanceRelease);
  std::vector<WGPUAdapter> handles(instance ? wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr)
                                            : 0);
  if (handles.empty()) fail(Code::not_found, "wgpu-native finds no adapter");
  wgpuInstanceEnumerateAdapters(instance.get(), nullptr, handles.data());
  std::vector<Adapter> adapters;
  for (WGPUAdapter handle : handles) {
    const auto open = [instance,
                       adapter = own(handle, wgpuAdapterRelease)](const shaders::Abilities& abilities) {
      return std::make_unique<Driver>(instance, adapter.get(), abilities);
    };
    adapters.push_back({offer_of(handle), open});
  }
  std::ranges::stable_sort(adapters, std::greater(),
                           [](const Adapter& adapter) { return adapter.offer.size; });
  return adapters;
}

}  // namespace quern::webgpu
