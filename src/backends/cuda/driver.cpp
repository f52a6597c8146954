#include "backends/cuda/driver.h"

#include "base/error.h"
#include "base/numbers.h"

namespace quern::cuda {

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that it is not blamed on the next launch too
  fail(status == cudaErrorMemoryAllocation ? Code::out_of_memory : Code::device,
       "CUDA failed while {}: {}; `--device cpu` runs without the GPU", doing, cudaGetErrorString(status));
}

DeviceMemory allocate(int64_t bytes, std::string_view purpose) {
  void* address = nullptr;
  const cudaError_t status = bytes == 0 ? cudaSuccess : cudaMalloc(&address, bytes);
  size_t free = 0;
  size_t total = 0;
  if (status == cudaErrorMemoryAllocation && cudaMemGetInfo(&free, &total) == cudaSuccess) {
    cudaGetLastError();
    fail(Code::out_of_memory, "out of GPU memory: {} bytes are needed and {} are free, for {}",
         with_commas(bytes), with_commas(free), purpose);
  }
  check(status, "allocating");
  return DeviceMemory(static_cast<uint8_t*>(address));
}

PinnedMemory allocate_pinned(int64_t bytes) {
  void* address = nullptr;
  if (bytes > 0) check(cudaMallocHost(&address, bytes), "pinning memory");
  return PinnedMemory(static_cast<uint8_t*>(address));
}

Stream new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return Stream(stream);
}

Event new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "making an event");
  return Event(event);
}

}  // namespace quern::cuda
