#pragma once

#include "backends/vulkan/instance.h"

namespace quern::vulkan {

// The first three must outlive it.
std::unique_ptr<kit::Program> make_program(const Gpu& gpu, Pipelines& pipelines, const ir::Graph& graph,
                                           shaders::Lowered lowered, const shaders::Abilities& device);

}  // namespace quern::vulkan
