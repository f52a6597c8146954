// CUDA's objects with owners, and its failures as errors.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string_view>

namespace quern::cuda {

// `doing` completes "CUDA failed while ...".
void check(cudaError_t status, std::string_view doing);

template <auto Destroy>
struct Destroyer {
  void operator()(auto* object) const { Destroy(object); }
};

using DeviceMemory = std::unique_ptr<uint8_t, Destroyer<cudaFree>>;
using PinnedMemory = std::unique_ptr<uint8_t, Destroyer<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Destroyer<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Destroyer<cudaEventDestroy>>;
using Recording = std::unique_ptr<CUgraphExec_st, Destroyer<cudaGraphExecDestroy>>;

// `purpose` completes "N bytes are needed for ...".
DeviceMemory allocate(int64_t bytes, std::string_view purpose);
PinnedMemory allocate_pinned(int64_t bytes);
Stream new_stream();
Event new_event();

// What a device can do.
struct Gpu {
  int ordinal = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;  // that a block may ask for
  bool has_memory_pools = false;
  bool has_hopper_code = false;

  // CUDA keeps the current device for each thread, so every entry into the backend sets it.
  void enter() const { check(cudaSetDevice(ordinal), "selecting the device"); }
};

}  // namespace quern::cuda
