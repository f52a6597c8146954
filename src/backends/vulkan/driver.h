#pragma once

#include <cstring>

#include "backends/vulkan/replay.h"

namespace quern::vulkan {

class Driver final : public shaders::Driver {
 public:
  Driver(const Gpu& gpu, Pipelines& pipelines) : gpu_(gpu), pipelines_(pipelines) {}

  std::unique_ptr<shaders::Block> allocate(int64_t bytes, Home home, std::string_view what) override {
    return gpu_.allocate(bytes, home, what);
  }

  void write(const shaders::Block& block, int64_t offset, int64_t /*bytes*/,
             const std::function<void(uint8_t*)>& fill) override {
    fill(buffer_of(&block).mapped + offset);
  }

  void read(const shaders::Block& block, int64_t offset, std::span<uint8_t> target) override {
    std::memcpy(target.data(), buffer_of(&block).mapped + offset, target.size());
  }

  std::unique_ptr<shaders::Replay> record(const shaders::Commands& commands, Blocks blocks,
                                          bool timed) override {
    auto replay = std::make_unique<Replay>(gpu_);
    replay->record(commands, pipelines_, blocks, timed);
    return replay;
  }

 private:
  const Gpu& gpu_;
  Pipelines& pipelines_;
};

}  // namespace quern::vulkan
