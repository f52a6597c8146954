// Where and how graphs are to run. A program keeps its own copy, so no choice depends on a thread or a
// global.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/device.h"

namespace quern {

class Profile;

enum class DepthwiseForm : uint8_t { best, direct, im2col };

// How much of a model goes to GPUs.
struct GpuOptions {
  std::optional<int64_t> layers;  // the last so many, with the output head; none: as many as fit
  std::optional<int64_t> memory;  // the bytes that it may take on each; none: what is free, less a margin
  bool cpu_experts = false;       // expert products stay on the CPU, in every layer
};

struct Target {
  std::vector<Device> devices;  // a node goes to the first that can run it
  DepthwiseForm depthwise = DepthwiseForm::best;
  std::shared_ptr<Profile> profile;  // if set, it hears of every run
  size_t named = 1;                  // the devices that were asked for; the rest are fallbacks
  GpuOptions gpu;
  // Each opens one more GPU. That takes time and some of its memory, so it waits until a model needs it.
  std::vector<std::function<Device()>> spare_gpus;

  const DeviceInfo& info() const { return devices.front().info(); }
  // Fails if a worker among the devices is lost.
  void ping() const {
    for (const Device& device : devices) {
      if (device.info().is_remote) device.free_memory();
    }
  }
  // The same with only the first device: what that cannot run is then an error.
  Target alone() const { return {{devices.front()}, depthwise, profile}; }
};

}  // namespace quern
