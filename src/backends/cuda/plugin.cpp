// NVIDIA GPUs as devices.
#include "backends/cuda/lowering.h"
#include "backends/cuda/program.h"

namespace quern::cuda {
namespace {

class Device final : public kit::Device {
 public:
  explicit Device(Gpu gpu) : gpu_(gpu) {
    gpu_.enter();
    // Code for older GPUs has no instructions to wait with, whatever it runs on.
    gpu_.has_hopper_code = has_warpgroup_code();
    check(cudaGetLastError(), "looking for kernels that this GPU runs");
    add_kernels(kernels_, gpu_);
  }

  const kit::KernelTable& kernels() const override { return kernels_; }

  std::optional<int64_t> free_memory() const override {
    gpu_.enter();
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for free memory");
    return static_cast<int64_t>(free);
  }

  std::string refusal(const ir::Graph& graph, ir::Id node, const kit::Switches& switches) const override {
    return cuda::refusal(graph, node, switches, gpu_);
  }

  std::unique_ptr<kit::Program> compile(const ir::Graph& graph, const kit::Switches& switches,
                                        const Reporter& /*reporter*/) const override {
    return cuda::compile(graph, switches, gpu_);
  }

 private:
  Gpu gpu_;
  kit::KernelTable kernels_;
};

std::vector<kit::DeviceEntry> devices() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) fail(Code::not_found, "there is no NVIDIA driver");
    fail(status == cudaErrorNoDevice ? Code::not_found : Code::device, "CUDA {} cannot start: {}",
         CUDART_VERSION / 1000, cudaGetErrorString(status));
  }
  std::vector<kit::DeviceEntry> entries;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties = {};
    check(cudaGetDeviceProperties(&properties, ordinal), "listing devices");
    const int capability = 10 * properties.major + properties.minor;
    if (capability < 75) continue;
    const Gpu gpu = {ordinal, properties.multiProcessorCount,
                     static_cast<int>(properties.sharedMemPerBlockOptin),
                     properties.memoryPoolsSupported != 0};
    entries.push_back({fmt::format("cuda:{}", ordinal), properties.name, fmt::format("sm_{}", capability),
                       QUERN_RANK_GPU, [gpu](const kit::Options&) { return std::make_unique<Device>(gpu); }});
  }
  if (entries.empty()) fail(Code::not_found, "there is no GPU of compute capability 7.5 or later");
  return entries;
}

}  // namespace
}  // namespace quern::cuda

const quern_plugin* quern_plugin_entry(uint32_t /*host_abi_version*/) {
  static const quern::kit::Backend backend{quern::cuda::devices};
  static const quern_plugin table = plugin_table(backend);
  return &table;
}
