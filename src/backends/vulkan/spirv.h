// The two things that the Slang compiler cannot put into a module itself.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern::vulkan {

// Sets the workgroup's size as a literal, which more drivers get right than a constant. And under Vulkan's
// memory model, where barriers order only the accesses that ask for it, makes those of shared memory ask.
std::vector<uint32_t> finished_spirv(std::span<const uint32_t> words, uint32_t threads);

}  // namespace quern::vulkan
