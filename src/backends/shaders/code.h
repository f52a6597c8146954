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

std::span<const Code> all_spirv();

}  // namespace quern::shaders
