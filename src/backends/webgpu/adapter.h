// What a WebGPU adapter offers. native/ and browser/ each have a way to find them.
#pragma once

#include "backends/shaders/driver.h"

namespace quern::webgpu {

// The defaults are WebGPU's.
struct Offer {
  std::string description;
  bool f16 = false, subgroups = false, dot = false;
  int64_t binding_bytes = 128 << 20;
  int64_t buffer_bytes = 256 << 20;
  enum class Size : uint8_t { software, small, middling, large } size = Size::small;
  bool is_preferred = false;  // to the CPU, by a user who names no device
  int builders = 1;           // threads that may use its driver
};

shaders::Abilities abilities_of(const Offer& offer, shaders::Tier highest);

struct Adapter {
  Offer offer;
  // With no more than these abilities.
  std::function<std::unique_ptr<shaders::Driver>(const shaders::Abilities&)> open;
};

// Best first. Fails with Code::not_found if there is none.
std::vector<Adapter> find_adapters();

}  // namespace quern::webgpu
