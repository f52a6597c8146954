// The compiled shaders, which the build embeds.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace quern::shaders {

struct Code {
  std::string_view name;
  std::span<const uint32_t> words;
};

struct Text {
  std::string_view name, text;
};

std::span<const Code> all_spirv();
std::span<const Text> all_wgsl();

}  // namespace quern::shaders
