// Where and how graphs are to run. A program keeps its own copy, so no choice depends on a thread or a
// global.
#pragma once

#include <memory>
#include <vector>

#include "runtime/device.h"

namespace quern {

class Profile;

enum class DepthwiseForm : uint8_t { best, direct, im2col };

struct Target {
  std::vector<Device> devices;  // a node goes to the first that can run it
  DepthwiseForm depthwise = DepthwiseForm::best;
  std::shared_ptr<Profile> profile;  // if set, it hears of every run
  size_t named = 1;                  // the devices that were asked for; the rest are fallbacks

  const DeviceInfo& info() const { return devices.front().info(); }
  // The same with only the first device: what that cannot run is then an error.
  Target alone() const { return {{devices.front()}, depthwise, profile}; }
};

}  // namespace quern
