// A run's commands in WebGPU's terms. WebGPU orders dispatches itself, and has no push constants: each
// dispatch's job lies in one uniform buffer, which is written once.
#pragma once

#include "backends/shaders/driver.h"

namespace quern::webgpu {

struct Script {
  struct Dispatch {
    size_t kernel, bind_group;
    uint32_t job_offset;
    std::array<uint32_t, 2> groups;
  };

  // Only if `timed` does it keep the ends of steps.
  Script(const shaders::Commands& commands, std::span<const shaders::Block* const> blocks, bool timed);

  std::vector<shaders::Kernel> kernels;
  std::vector<std::array<shaders::Window, shaders::binding_count>> bind_groups;
  std::vector<uint32_t> jobs;
  std::vector<std::variant<Dispatch, shaders::Copy, shaders::Submit, shaders::StepEnd>> actions;
  shaders::Window results;  // what the host will read, if anything
  std::vector<quern_plugin_event> events;
};

}  // namespace quern::webgpu
