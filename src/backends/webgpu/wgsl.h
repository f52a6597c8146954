// Finishes the WGSL that Slang writes.
#pragma once

#include "backends/shaders/launch.h"

namespace quern::webgpu {

// The uniform binding, after the operands'.
inline constexpr uint32_t job_binding = shaders::binding_count;
// Room for any job: each of its words may start a struct of its own.
inline constexpr uint32_t job_bytes = 16 * shaders::most_pushed_words;

// With its constants written in, since drivers differ in what they allow of an override.
std::string source_of(const shaders::Kernel& kernel);

// Where each pushed word lies in the shader's job, in words. A uniform pads its inner structs.
std::vector<uint32_t> job_places(std::string_view shader);

}  // namespace quern::webgpu
